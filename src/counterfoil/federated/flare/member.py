"""A bank as a member of a federation: what it does with each message, and its log of all that leaves."""

import hashlib
import json
import logging
import os
from datetime import UTC, datetime

from counterfoil.federated.bank import Bank
from counterfoil.federated.flare.folders import SHORT_ID, BankFolder
from counterfoil.federated.messages import Reply, describe
from counterfoil.files.atomic import atomic

logger = logging.getLogger(__name__)

# A message is a tag, then a round's request, or else a job's id and its finished model.
ROUND, MODEL = b"R", b"M"
ID_LENGTH = 32


def round_message(request: bytes) -> bytes:
    return ROUND + request


def model_message(job_id: str, model: bytes) -> bytes:
    return MODEL + job_id.encode() + model


class Member:
    def __init__(self, folder: BankFolder, bank: Bank) -> None:
        self._folder, self._bank = folder, bank
        self._announced = ""

    def answer(self, message: bytes) -> bytes:
        """The only way out of the bank. A reply that cannot be logged is not sent."""
        tag, body = message[:1], message[1:]
        reply = self._keep_model(body) if tag == MODEL else self._bank.step(body)
        self._log(reply, "receipt for a model" if tag == MODEL else "reply")
        return reply

    def budget(self) -> str:
        state = self._bank.ledger.summary()
        return f"Epsilon {state['left']['epsilon']:.4g} is left of the budget of {state['budget']['epsilon']:g}."

    def _keep_model(self, body: bytes) -> bytes:
        job_id = body[:ID_LENGTH].decode(errors="replace")
        if job_id not in {job["job"] for job in self._bank.ledger.summary()["jobs"]}:
            return Reply(job_id="", round=0, refusal="The bank took no part in that job.").to_bytes()
        path = self._folder.model(job_id)
        if not path.exists():  # a model that may be in use is never replaced from outside
            with atomic(path) as scratch:
                scratch.write_bytes(body[ID_LENGTH:])
            logger.info(f"The job is finished. Wrote {path}")
        return Reply(job_id=job_id, round=0).to_bytes()

    def _log(self, reply: bytes, kind: str) -> None:
        facts = describe(reply)
        copy = self._folder.sent / f"{hashlib.sha256(reply).hexdigest()}.safetensors"
        copy.parent.mkdir(exist_ok=True)
        with atomic(copy) as scratch:
            scratch.write_bytes(reply)
        entry = {"time": datetime.now(UTC).isoformat(), "kind": kind, **facts, "bytes": len(reply), "copy": copy.name}
        with (self._folder.sent / "log.jsonl").open("a", encoding="utf-8") as log:
            print(json.dumps(entry), file=log, flush=True)
            os.fsync(log.fileno())
        if facts["noisy_numbers"] and facts["job"] != self._announced:
            self._announced = facts["job"]
            logger.info(f"Working on job {facts['job'][:SHORT_ID]}, which is paid for. {self.budget()}")
