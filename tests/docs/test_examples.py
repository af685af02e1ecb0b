"""Runs each page's shell and Python examples in order, in a folder of small simulated files.

Every example is checked against the real command line or signature. Those that match `ONLY_CHECKED` are then skipped.
"""

import ast
import inspect
import re
import shlex
import shutil
import sys
import typing
from functools import partial
from pathlib import Path

import polars as pl
import pytest
import typer
from markdown_it import MarkdownIt

import counterfoil as cf
from counterfoil.cli.main import app, main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SHELL = ("", "sh", "bash", "console")
ONLY_CHECKED = re.compile(
    "|".join(
        (
            r"(?<!sqlite)://|scheduler|cuda",  # another host, or a GPU
            r"federate (serve|join|train)|(serve|join)_federation|train_federated|north/models|\.serve\(",  # servers
            r"gpt2|tabgpt|--first|gan\b|counterfoil demo|cf\.demo",  # a download, or long training
            r"\.\.\.",
        )
    )
)
SMALLER = {
    r"(num[-_]rows[ =])[\d_]{4,}": r"\g<1>500",
    r"((?:num[-_]accounts[ =])|^accounts = )[\d_]{3,}": r"\g<1>40",
    r"^(counterfoil simulate)(?!.*--num-accounts)": r"\1 --num-accounts 20",
    r"((?:fit|synth)\b.*epsilon[ =])[\d.]+": r"\g<1>50",  # so few rows would drown in the noise
    r"--budget [\d.]+": "--budget 100",
    r"federate simulate": r"\g<0> --quick --rounds 5",
    r"simulate_federation\(.*(?=\))": r"\g<0>, quick=True, rounds=5",
}


def blocks(page, languages):
    fences = (token for token in MarkdownIt().parse(page.read_text(encoding="utf-8")) if token.type == "fence")
    return [fence.content for fence in fences if fence.info in languages]


def pages_with(*languages):
    return pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, languages)], ids=lambda p: p.name)


def smaller(example):
    for pattern, replacement in SMALLER.items():
        example = re.sub(pattern, replacement, example, flags=re.MULTILINE)
    return example


@pytest.fixture(scope="module")
def frames():
    bank = cf.simulate(num_accounts=100, end="2024-01-31", fraud_rate=0.08, seed=0).drop("reference", "channel")
    bank = bank.with_columns(pl.col("timestamp").dt.date()).rename({"timestamp": "date"})
    ledger, held = bank.with_columns(held=pl.col("account_id").rank("dense") > 75).partition_by(
        "held", include_key=False
    )
    rows = bank.select("category", "amount", age=pl.col("account_id") % 70 + 15, is_fraud="is_fraud")
    train, other, rest = rows.sample(1_800, shuffle=True, seed=0).iter_slices(600)
    accounts = ledger.select(pl.col("account_id").unique().sort()).with_columns(region=pl.col("account_id") % 3)
    return {"ledger": ledger, "held_out": held, "accounts": accounts, "train": train, "other": other, "held": rest}


@pytest.fixture(scope="module")
def files(frames, tmp_path_factory):
    """What the examples take the reader to have."""
    folder = tmp_path_factory.mktemp("examples")
    ledger, held, table = frames["ledger"], frames["held_out"], frames["train"]
    statement = ledger.filter(pl.col("account_id") == pl.col("account_id").first())
    given = {
        "transactions.csv bank.csv ledger.csv year.csv north.csv south.csv west.csv exports/2024-01.csv": ledger,
        "held_out.csv later.csv": held,
        "new.csv": held.drop("is_fraud"),
        "statement.csv statement.sta": statement,
        "accounts.csv": frames["accounts"],
        "train.csv claims.csv cards.csv": table,
        "clients.csv": table.with_columns(churn=pl.col("amount") < -50),
        "twin.csv other.csv": frames["other"],
        "held.csv": frames["held"],
        "cards.parquet": table.rename({"is_fraud": "Class"}),
    }
    (folder / "exports").mkdir()
    for names, frame in given.items():
        for name in names.split():
            cf.write(frame, folder / name)
    statement.write_excel(folder / "export.xlsx", worksheet="May")
    cf.fit(table, seed=0).save(folder / "clients.cfm")
    cf.fit(ledger, method="statistical", seed=0).save(folder / "bank.cfm")
    cf.draft_public_schema(ledger, folder / "schema.json", label="is_fraud")
    (folder / "bank.toml").write_text(smaller(blocks(ROOT / "docs/simulator.md", ["toml"])[0]))
    return folder


@pytest.fixture
def reader(files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "reader"))


@pages_with(*SHELL)
def test_shell_examples(page, reader, monkeypatch, capsys):
    for line in "".join(blocks(page, SHELL)).replace("\\\n", " ").splitlines():
        words = [word for word in shlex.split(line, comments=True) if word not in ("$", "&")]
        for script in (word for word in words[:2] if word.startswith(("scripts/", "benchmarks/"))):
            assert (ROOT / script).is_file()
        if words[:1] != ["counterfoil"]:
            continue
        parse(words[1:])
        if words[1] == "review" and not {"--export", "--import"} & set(words):
            review = cf.Review(words[2])  # in place of a person at the page
            for sample in review.samples[:10]:
                review.accept(sample.id)
        elif not ONLY_CHECKED.search(line := shlex.join(words)):
            monkeypatch.setattr(sys, "argv", shlex.split(smaller(line)))
            with pytest.raises(SystemExit) as stop:
                main()
            assert stop.value.code in (0, "--strict" in words), f"{line}\n{capsys.readouterr().err}"


def parse(words):
    command = typer.main.get_command(app)
    while hasattr(command, "commands"):
        command, words = command.commands[words[0]], words[1:]
    command.make_context(command.name, words)


@pages_with("python")
def test_python_examples(page, reader, frames):
    table = frames["train"]
    names = frames | {
        "cf": cf,
        "frame": table,
        "data": frames["ledger"] if page.name == "formats.md" else table,
        "twin": frames["other"],
        "model": cf.load("clients.cfm"),
        "transaction": frames["held_out"].drop("is_fraud").row(-1, named=True),
    }
    for statement in ast.parse("".join(blocks(page, ["python"]))).body:
        if ONLY_CHECKED.search(source := ast.unparse(statement)):
            for call in (node for node in ast.walk(statement) if isinstance(node, ast.Call)):
                assert isinstance(call.func, ast.Name) or any(accepts(own, call) for own in callees(call)), source
        else:
            exec(compile(smaller(source), f"{page.name}: {source}", "exec"), names)


def callees(call):
    """The public function that is called, or else every public class's method of that name, bound to a stand-in."""
    if ast.unparse(call.func.value) == "cf":
        return [getattr(cf, call.func.attr)]
    classes = [value for name in cf.__all__ if inspect.isclass(value := getattr(cf, name))]
    return [partial(method, None) for own in classes if callable(method := getattr(own, call.func.attr, None))]


def accepts(function, call):
    signature = inspect.signature(function)
    try:
        bound = signature.bind(*call.args, **{keyword.arg: keyword for keyword in call.keywords})
    except TypeError:
        return False
    return all(
        bound.arguments.get(name, {}).keys() <= typing.get_args(parameter.annotation)[0].__annotations__.keys()
        for name, parameter in signature.parameters.items()
        if typing.get_origin(parameter.annotation) is typing.Unpack
    )


def test_a_wrong_example_that_is_not_run_is_caught():
    with pytest.raises(Exception, match="No such option"):
        parse(["federate", "serve", "hub", "--open"])
    for source in ("cf.read('a.csv', sheets=1)", "cf.serve_federation()", "model.sample(rows=1)", "model.draw()"):
        call = ast.parse(source, mode="eval").body
        assert not any(accepts(own, call) for own in callees(call))
