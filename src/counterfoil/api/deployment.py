"""Training across real banks: founding a federation, running its members, and training on it.

What trains or scores is imported where it is used, so that `serve` and a bank's `init` stay small and quick.
"""

import logging
import re
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from counterfoil.errors import CounterfoilError
from counterfoil.extras import needs
from counterfoil.files.atomic import atomic, check_output
from counterfoil.privacy.ledger import PrivacyLedger
from counterfoil.schema.model import Schema

with needs("federated", "A real federation"):
    from counterfoil.federated.flare import client, identity, server
    from counterfoil.federated.flare.folders import HOST_NAME, BankFolder, CoordinatorFolder
    from counterfoil.federated.flare.link import Link
    from counterfoil.federated.flare.network import LOOPBACK

if TYPE_CHECKING:
    from counterfoil.api.detectors import FraudDetector

logger = logging.getLogger(__name__)

DEFAULT_PORT = 8002
DEFAULT_WAIT_SECONDS = 600.0


def init_bank(
    folder: str | Path,
    name: str,
    *,
    budget: float | None = None,
    budget_delta: float | None = None,
    privacy_ledger: str | Path | None = None,
) -> Path:
    """Make a bank's folder, with its key, and return the request to send to the coordinator.

    `budget` and `budget_delta` are for all jobs together. A bank that has a `privacy_ledger` gives that instead.
    """
    if (budget is None) == (privacy_ledger is None) or (budget is None and budget_delta is not None):
        raise CounterfoilError("A bank needs either a budget (--budget) or a ledger that it has (--privacy-ledger).")
    # Either is checked before the folder is made.
    ledger = PrivacyLedger(privacy_ledger) if budget is None else PrivacyLedger.with_budget(None, budget, budget_delta)
    bank = BankFolder(folder)
    request = bank.found(name)
    if ledger.path:
        bank.ledger.symlink_to(ledger.path.resolve())
    elif budget:
        PrivacyLedger.with_budget(bank.ledger, budget, budget_delta)
    fingerprint = identity.key_fingerprint(identity.read_key(bank.key).public_key())
    logger.info(f"Send {request} to the coordinator. Its fingerprint is {fingerprint}.")
    return request


def init_coordinator(
    folder: str | Path,
    *,
    schema: Schema | str | Path | None = None,
    address: str | None = None,
    admit: Iterable[str | Path] = (),
) -> list[Path]:
    """Found a federation, or change one, and admit the banks whose requests are given. Returns the kits to send out.

    `address` is the `HOST:PORT` that banks dial. Changing it or the schema changes every bank's kit.
    """
    coordinator = CoordinatorFolder(folder)
    requests = [identity.read_request(Path(path).expanduser()) for path in admit]
    changes = _host_and_port(address) if address else {}
    if schema is not None:
        from counterfoil.federated.agreement import agreed

        changes["public_schema"] = agreed(schema)
    coordinator.check_admissions(requests)
    if not coordinator.exists():
        if schema is None:
            raise CounterfoilError("A new folder needs --schema, for a coordinator, or --bank, for a bank.")
        coordinator.found(**_host_and_port(LOOPBACK) | changes)
    elif changes:
        coordinator.amend(coordinator.federation.model_copy(update=changes))
    for name, key in requests:
        coordinator.admit(name, key)
        logger.info(f"Admitted {name}, whose request has the fingerprint {identity.key_fingerprint(key)}.")
    federation = coordinator.federation
    logger.info(f"The federation at {federation.address} has the fingerprint {federation.fingerprint}.")
    banks = coordinator.banks() if changes else list(dict(requests))
    for bank in banks:
        logger.info(f"Send {coordinator.kit(bank)} to {bank}.")
    return [coordinator.kit(bank) for bank in banks]


def serve_federation(folder: str | Path, *, public: bool = False) -> None:
    """Run the coordinator's server until interrupted: on loopback, or if `public` on all interfaces."""
    server.serve(CoordinatorFolder(folder), public=public)


def join_federation(folder: str | Path, data: Any, *, kit: str | Path | None = None, **reading: Any) -> None:
    """Take part in jobs with `data`, within the bank's budget, until interrupted. `kit` is needed the first time."""
    home = BankFolder(folder)
    membership = home.open_kit(Path(kit).expanduser() if kit else None)
    from counterfoil.api.federation import open_bank
    from counterfoil.federated.agreement import unit_of
    from counterfoil.federated.flare.member import Member

    with home.alone("join"):
        federation = membership.federation
        member = Member(home, open_bank(data, federation.public_schema, PrivacyLedger(home.ledger), **reading))
        logger.info(f"The federation at {federation.address} has the fingerprint {federation.fingerprint}.")
        logger.info(f"Its schema protects each {unit_of(federation.public_schema)}. {member.budget()}")
        client.join(home, membership, member.answer)


def train_federated(
    folder: str | Path,
    output: str | Path | None = None,
    *,
    banks: Iterable[str] | None = None,
    min_banks: int | None = None,
    wait: float | None = None,
    **terms: Any,
) -> "FraudDetector":
    """Train a detector with `banks`, by default all, or finish the job that was interrupted. Each bank gets a copy.

    `terms` are the job's, such as `epsilon`. A bank that is lost is awaited for `wait` seconds. Then the job goes on
    without it if `min_banks` are left, and otherwise stops where it is.
    """
    from counterfoil.api.detectors import load_detector
    from counterfoil.federated.coordinator import Coordinator
    from counterfoil.federated.flare.member import model_message, round_message
    from counterfoil.federated.job import Job

    home = CoordinatorFolder(folder)
    schema, names = home.federation.public_schema, home.choose(banks)
    if wait is not None and not wait > 0:
        raise CounterfoilError("The wait is a number of seconds above 0.")
    if output:
        home.check_outside(Path(output))
        check_output(output)
    with home.alone("train"), closing(Link(home, names, wait or DEFAULT_WAIT_SECONDS, min_banks)) as link:
        coordinator = Coordinator(Job.of(**terms), schema, names, checkpoint=home.checkpoint, min_banks=min_banks)
        state = coordinator.state
        if state.round:
            logger.info(f"Resuming after {state.round} of {len(state.job.stages)} rounds.")
        kept = home.model(state.job_id)
        try:
            result = coordinator.run(lambda request: link.ask(round_message(request)))
        except KeyboardInterrupt:
            logger.info("The same command goes on from here.")
            raise
        result.save(kept)
        for why, tally in (("not finite or misshapen", result.rejected), ("outliers", result.outvoted)):
            if tally:
                logger.warning(
                    f"Updates left out as {why}: {', '.join(f'{n} of {bank}' for bank, n in tally.items())}."
                )
        if output:
            with atomic(Path(output)) as scratch:
                scratch.write_bytes(kept.read_bytes())
        link.ask(model_message(state.job_id, kept.read_bytes()))
        home.checkpoint.unlink()
    return load_detector(kept)


def _host_and_port(address: str) -> dict[str, Any]:
    parts = re.fullmatch(rf"({HOST_NAME})(?::(\d{{1,5}}))?", address.strip())
    if not parts or not 0 < (port := int(parts[2] or DEFAULT_PORT)) < 2**16:
        raise CounterfoilError("An address is a host name or an IPv4 address, and perhaps a port: HOST or HOST:PORT.")
    return {"host": LOOPBACK if parts[1].lower() == "localhost" else parts[1], "port": port}
