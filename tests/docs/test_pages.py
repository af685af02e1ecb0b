"""Links lead somewhere, the references are current, and names in running text exist."""

import re
import runpy
import tomllib
from collections import Counter
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
import typer
from markdown_it import MarkdownIt

import counterfoil as cf
from counterfoil.cli.main import app

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("benchmarks/*.md")])
reference = runpy.run_path(str(ROOT / "scripts/reference.py"))
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def spans(page, *kinds):
    return [span for token in tokens(page) for span in token.children or () if span.type in kinds]


def links(page):
    """The file and the anchor of each relative link or picture."""
    targets = (urlsplit(span.attrs.get("href") or span.attrs["src"]) for span in spans(page, "link_open", "image"))
    return [((page.parent / unquote(to.path or page.name)).resolve(), to.fragment) for to in targets if not to.scheme]


def anchors(page):
    """As GitHub makes them."""
    found, seen = tokens(page), Counter()
    for place, token in enumerate(found):
        if token.type == "heading_open":
            text = "".join(span.content for span in found[place + 1].children)
            name = re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
            yield f"{name}-{seen[name]}" if seen[name] else name
            seen[name] += 1


@each_page
def test_links_lead_to_a_file_and_a_heading(page):
    targets = set(links(page))
    assert [path for path, _ in targets if not path.exists()] == []
    known = {path: set(anchors(path)) for path in {path for path, anchor in targets if anchor}}
    assert [f"{path.name}#{anchor}" for path, anchor in targets if anchor and anchor not in known[path]] == []


def test_the_readme_lists_every_page():
    assert set(ROOT.glob("docs/*.md")) <= {path for path, _ in links(ROOT / "README.md")}


def test_the_references_are_current():
    for path, text in reference["pages"]().items():
        assert path.read_text(encoding="utf-8") == text, "Run: python scripts/reference.py"


@pytest.fixture(scope="module")
def flags():
    """The command's, and whatever could be an option of a benchmark script."""
    commands = reference["commands_of"](typer.main.get_command(app))
    ours = {flag for _, command in commands for own in command.params for flag in (*own.opts, *own.secondary_opts)}
    scripts = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("benchmarks/**/*.py"))
    parameters = {f"--{name.replace('_', '-')}" for name in re.findall(r"(\w+): ", scripts)}
    return ours | parameters | set(re.findall(r'"(--[a-z0-9-]+)"', scripts)) | {"--help", "--version"}


@each_page
def test_options_names_and_extras_in_the_text_exist(page, flags):
    code = [span.content for span in spans(page, "code_inline")]
    named = {flag for text in code for flag in re.findall(r"(?<!\S)--[a-z][a-z0-9-]*", text)}
    in_examples = set(re.findall(r"--[a-z0-9-]+", "".join(token.content for token in tokens(page) if token.info)))
    assert named - flags - in_examples == set()  # test_examples.py checks the examples

    text = page.read_text(encoding="utf-8")
    assert set(re.findall(r"\bcf\.(\w+)", text)) <= set(cf.__all__)
    extras = {name for listed in re.findall(r'pip install "[^"]*\[([\w,]+)\]', text) for name in listed.split(",")}
    assert extras <= tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"].keys()
