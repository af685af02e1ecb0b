"""A coordinator and three banks, as the real commands in processes of their own, on loopback."""

import json
import os
import signal
import socket
import ssl
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest
from sklearn.metrics import average_precision_score

import counterfoil as cf
from counterfoil.api.deployment import init_bank, init_coordinator, train_federated
from counterfoil.federated.flare import workspace
from counterfoil.federated.flare.folders import BankFolder, CoordinatorFolder
from counterfoil.federated.flare.job import BANK_CONFIG, BANK_FILE, write_job, write_json
from counterfoil.federated.flare.process import Child
from counterfoil.federated.job import Job
from counterfoil.privacy.ledger import PrivacyLedger

BUDGETS = {"north": 20, "south": 20, "west": 10}
PATIENCE = 600  # seconds for any one condition; a quiet machine needs a few

# Every process loads this first. It writes down each use of a socket, and stops any that would leave loopback.
WATCHER = """
import sys

def watch(event, arguments):
    if event in ("socket.bind", "socket.connect", "socket.sendto", "socket.sendmsg"):
        if not isinstance(arguments[1], tuple):
            return
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        host = arguments[0]
    else:
        return
    role = sys.orig_argv[4] if "launcher" in " ".join(sys.orig_argv[:4]) else "command"
    with open({record!r}, "a") as record:
        print(role, event, repr(host), file=record)
    if host not in ("127.0.0.1", "::1", "localhost"):
        raise PermissionError(host)

sys.addaudithook(watch)
"""

# The `join` command of a bank whose training has gone wrong.
FAULTY_JOIN = """
import numpy as np
from counterfoil.cli.main import main
from counterfoil.federated.bank import Bank
from counterfoil.federated.messages import Reply

def step(self, request, sound=Bank.step):
    reply = Reply.from_bytes(sound(self, request))
    spoil = {4: lambda values: values * np.nan, 5: lambda values: values + np.inf, 6: lambda values: values[1:]}
    if reply.round in spoil:
        reply.values = spoil[reply.round](reply.values)
    return reply.to_bytes()

Bank.step = step
main()
"""


def until(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.05)
    return result


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Command:
    def __init__(self, folder, number, *arguments, program=("-m", "counterfoil")):
        self._output = folder / f"{arguments[0]}-{number}.txt"
        with self._output.open("w") as output:
            self.process = subprocess.Popen(
                [sys.executable, *program, "federate", *map(str, arguments)],
                cwd=folder,
                stdout=output,
                stderr=output,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background shell ignores it
            )

    @property
    def said(self):
        return self._output.read_text()

    def runs_until(self, condition, what):
        until(lambda: self.process.poll() is not None or condition(), what)
        assert condition(), self.said

    def says(self, text):
        self.runs_until(lambda: text in self.said, text)

    def finish(self):
        return self.process.wait(PATIENCE)

    def stop(self, how):
        """Signal the command alone, and see all its descendants go."""
        family = psutil.Process(self.process.pid).children(recursive=True)
        self.process.send_signal(how)
        self.finish()
        until(lambda: all(map(is_gone, family)), "the children to exit")
        return family


class Federation:
    def __init__(self, folder, port):
        self.folder, self.port, self.commands = folder, port, []
        self.hub = CoordinatorFolder(folder / "hub")
        self.members = {}

    def start(self, *arguments, **how):
        self.commands.append(Command(self.folder, len(self.commands), *arguments, **how))
        return self.commands[-1]

    def serve(self):
        self.members["hub"] = self.start("serve", "hub")

    def join(self, bank, *options, **how):
        self.members[bank] = self.start("join", bank, f"{bank}.csv", *options, **how)

    def ledger(self, bank):
        return PrivacyLedger(BankFolder(self.folder / bank).ledger).summary()

    def sent(self, bank):
        log = self.folder / bank / "sent/log.jsonl"
        return [json.loads(line) for line in log.read_text().split("\n")[:-1]] if log.exists() else []

    def check_sockets(self):
        """No process so far has tried to leave loopback. Returns the kinds of process that were watched."""
        uses = [line.split() for line in (self.folder / "sockets.txt").read_text().splitlines()]
        assert not [use for use in uses if use[2] not in ("'127.0.0.1'", "'::1'", "'localhost'")]
        return {role for role, _, _ in uses}


@pytest.fixture(scope="module")
def federation(tmp_path_factory, schema, payments):
    folder = tmp_path_factory.mktemp("a federation")  # FLARE's own launcher fails on the space
    (folder / "watcher").mkdir()
    (folder / "watcher/sitecustomize.py").write_text(WATCHER.format(record=str(folder / "sockets.txt")))
    with socket.create_server(("127.0.0.1", 0)) as spare:
        federation = Federation(folder, spare.getsockname()[1])
    requests = [init_bank(folder / bank, bank, budget=budget) for bank, budget in BUDGETS.items()]
    init_coordinator(folder / "hub", schema=schema, address=f"localhost:{federation.port}", admit=requests)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(folder / "watcher"), prepend=os.pathsep)
        patch.setenv("BANK_PASSWORD", "secret")
        try:
            federation.serve()
            for seed, bank in enumerate(BUDGETS):
                payments(seed).write_csv(folder / f"{bank}.csv")
                federation.join(bank, "--kit", f"hub/kits/{bank}.kit")
            for bank in BUDGETS:
                federation.members[bank].says(f"Joined as {bank}")
            yield federation
            federation.check_sockets()
        finally:
            for command in federation.commands:
                command.process.terminate()
            for command in federation.commands:
                command.finish()


def test_a_job_outlives_a_killed_bank_server_and_trainer_and_is_paid_for_once(federation, payments):
    rounds, earlier = 120, len(federation.sent("north"))
    before = {bank: federation.ledger(bank) for bank in BUDGETS}
    arguments = "train", "hub", "--epsilon", 4, "--rounds", rounds, "-o", "model.cfm"
    train = federation.start(*arguments)

    def go_on():
        target = len(federation.sent("north")) + 10
        train.runs_until(lambda: len(federation.sent("north")) >= target, "ten more rounds")

    go_on()
    assert len(federation.members["south"].stop(signal.SIGKILL)) >= 2  # FLARE's client and its job
    train.says("Waiting for south")
    federation.join("south")
    go_on()
    federation.members["hub"].stop(signal.SIGKILL)
    train.says("Waiting for `federate serve`")
    federation.serve()
    go_on()
    train.stop(signal.SIGKILL)
    assert not (federation.folder / "model.cfm").exists()
    train = federation.start(*arguments)
    assert train.finish() == 0, train.said
    assert "Resuming after" in train.said
    assert federation.check_sockets() == {"command", "server", "server-job", "bank", "bank-job", "admin"}

    paid_rounds = range(1, len(Job.of(rounds=rounds).stages))
    for bank in BUDGETS:
        ledger = federation.ledger(bank)
        (job,) = ledger["jobs"][len(before[bank]["jobs"]) :]
        assert ledger["spent"]["epsilon"] == pytest.approx(before[bank]["spent"]["epsilon"] + 4)
        assert ledger["budget"]["epsilon"] == BUDGETS[bank]
        assert job["releases"] == len(paid_rounds)
        # A round that was asked for twice got the same bytes twice.
        sent = [entry for entry in federation.sent(bank) if entry["job"] == job["job"] and entry["noisy_numbers"]]
        assert sorted(round for round, _ in {(entry["round"], entry["copy"]) for entry in sent}) == list(paid_rounds)
        copy = BankFolder(federation.folder / bank).model(job["job"])
        assert copy.read_bytes() == (federation.folder / "model.cfm").read_bytes()
    assert len(federation.sent("north")) - earlier <= len(paid_rounds) + 10  # nothing began again from the start
    unseen = payments(99)
    scores = cf.load(federation.folder / "model.cfm").predict_proba(unseen.drop("fraud"))[:, 1]
    assert average_precision_score(unseen["fraud"], scores) > 0.6  # chance is 0.08


def test_a_job_over_one_banks_budget_is_refused_and_costs_nobody_anything(federation):
    before = {bank: federation.ledger(bank) for bank in BUDGETS}
    train = federation.start("train", "hub", "--epsilon", 11, "-o", "dear.cfm")
    assert train.finish() == 2
    assert "west refused: The job asks for epsilon 11, but only" in train.said
    assert "north refused" not in train.said
    assert {bank: federation.ledger(bank) for bank in BUDGETS} == before
    assert "epsilon 11" in federation.sent("west")[-1]["refusal"]
    assert not federation.hub.checkpoint.exists()


@pytest.mark.parametrize(
    ("file", "content", "refusers"),
    [
        ("coordinator/custom/extra.py", {}, ["server"]),
        ("bank/custom/extra.py", {}, list(BUDGETS)),
        (f"bank/{BANK_FILE}", BANK_CONFIG | {"components": [{"id": "a", "path": "queue.Queue"}]}, list(BUDGETS)),
    ],
)
def test_a_job_that_carries_code_is_refused(federation, file, content, refusers):
    root = workspace.write_admin(federation.hub)
    write_job(root / "job", list(BUDGETS), "no mailbox")
    write_json(root / "job" / file, content)
    with Child("admin", root, federation.hub.log, str(root / "job")) as admin:
        kind, text = until(lambda: [event for event in admin.events() if event[0] != "absent"], "the outcome")[0]
    assert kind == "refused"
    for site in refusers:
        assert f"{site}: only installed code runs here" in text
        federation.members.get(site, federation.members["hub"]).says("Refused a job: only installed code runs here")


def test_a_strangers_kit_is_refused_at_both_ends(federation, schema):
    folder = federation.folder
    request = init_bank(folder / "stranger", "north", budget=1)
    (kit,) = init_coordinator(folder / "other", schema=schema, address=f"127.0.0.1:{federation.port}", admit=[request])
    join = federation.start("join", "stranger", "north.csv", "--kit", kit)
    assert join.finish() == 2
    assert "The kit is from another federation" in join.said
    with pytest.raises(cf.CounterfoilError, match="belongs to another federation"):
        train_federated(folder / "other")

    def server_answers(bank, kit):
        """As a client that does not itself check whom it has reached."""
        (folder / "offered.crt").write_text(json.loads(kit.read_text())["certificate"])
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if bank:
            context.load_cert_chain(folder / "offered.crt", folder / bank / "bank.key")
        plain = socket.create_connection(("127.0.0.1", federation.port), PATIENCE)
        with suppress(ssl.SSLError, ConnectionError), context.wrap_socket(plain) as secure:
            secure.sendall(b"GET / HTTP/1.1\r\nHost: hub\r\n\r\n")
            return secure.recv(4) == b"HTTP"
        return False

    assert server_answers("north", federation.hub.kit("north"))
    assert not server_answers("stranger", kit)
    assert not server_answers(None, kit)


def test_a_member_cannot_be_started_twice(federation):
    second = federation.start("serve", "hub")
    assert second.finish() == 2
    assert "already running" in second.said


def test_bad_updates_are_rejected(federation, caplog):
    federation.members["west"].stop(signal.SIGTERM)
    federation.join("west", program=("-c", FAULTY_JOIN))
    unseen = cf.read(federation.folder / "north.csv")
    model = train_federated(federation.folder / "hub", epsilon=4, rounds=30, wait=PATIENCE)
    assert "Rejected the update of west in round 4" in caplog.text
    assert "Updates left out as not finite or misshapen: 3 of west" in caplog.text
    assert average_precision_score(unseen["fraud"], model.predict_proba(unseen.drop("fraud"))[:, 1]) > 0.4


def test_a_lost_bank_stops_the_job_unless_fewer_will_do(federation):
    federation.members["west"].stop(signal.SIGTERM)
    with pytest.raises(cf.CounterfoilError, match=r"Gave up waiting for .*west"):
        train_federated(federation.folder / "hub", rounds=2, wait=3)
    before = federation.ledger("west")
    train_federated(federation.folder / "hub", rounds=2, wait=3, min_banks=2)
    assert federation.ledger("west") == before


def test_flare_sees_no_secret_and_ctrl_c_leaves_nothing_behind(federation):
    for name in ("north", "hub"):
        member = federation.members[name]
        (flare,) = psutil.Process(member.process.pid).children()
        assert "BANK_PASSWORD" not in flare.environ()
        listeners = [use.laddr.ip for use in flare.net_connections() if use.status == psutil.CONN_LISTEN]
        assert set(listeners) == {"127.0.0.1"}
        member.stop(signal.SIGINT)
        assert member.process.returncode == 130
        assert "Traceback" not in member.said
