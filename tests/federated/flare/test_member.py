import json

import pytest

from counterfoil.api.federation import open_bank
from counterfoil.errors import CounterfoilError
from counterfoil.federated.coordinator import Coordinator
from counterfoil.federated.flare.folders import BankFolder
from counterfoil.federated.flare.member import Member, model_message, round_message
from counterfoil.federated.job import Job
from counterfoil.federated.messages import Reply
from counterfoil.privacy.ledger import PrivacyLedger


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "models").mkdir()
    return BankFolder(tmp_path)


@pytest.fixture
def member(folder, schema, payments):
    return Member(folder, open_bank(payments(0, 300), schema, PrivacyLedger.with_budget(None, 1)))


def test_the_log_holds_every_byte_that_left_and_models_come_only_from_paid_jobs(member, folder, schema):
    replies = []

    def ask(message):
        replies.append(member.answer(message))
        return {"north": replies[-1]}

    coordinator = Coordinator(Job.of(model="trees", rounds=2), schema, ["north"])
    job = coordinator.state.job_id
    for message in (b"", b"junk", model_message(job, b"early"), model_message("../" * 11, b"astray")):
        assert Reply.from_bytes(ask(message)["north"]).refusal
    coordinator.run(lambda request: ask(round_message(request)))
    ask(model_message(job, b"first"))
    ask(model_message(job, b"second"))

    assert [path.read_bytes() for path in (folder.path / "models").iterdir()] == [b"first"]
    log = map(json.loads, (folder.sent / "log.jsonl").read_text().splitlines())
    assert [(folder.sent / entry["copy"]).read_bytes() for entry in log] == replies


def test_a_reply_that_cannot_be_logged_is_not_sent(member, folder):
    (folder.sent / "log.jsonl").mkdir(parents=True)
    with pytest.raises((OSError, CounterfoilError)):
        member.answer(b"junk")
