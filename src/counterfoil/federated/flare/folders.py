"""What the coordinator and each bank keep on disk, and the kit that passes from one to the other."""

import fcntl
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from counterfoil.errors import CounterfoilError
from counterfoil.federated.flare import identity
from counterfoil.federated.flare.job import ADMIN, SERVER
from counterfoil.files.atomic import atomic
from counterfoil.privacy.ledger import IN_FOLDER
from counterfoil.schema.model import Schema

BANK_NAME = r"[a-z][a-z0-9-]{0,39}"
HOST_NAME = r"[A-Za-z0-9][A-Za-z0-9.-]{0,252}"
SHORT_ID = 8
MOST_BANKS = 100  # FLARE's default


def check_bank_name(name: str) -> str:
    if not re.fullmatch(BANK_NAME, name) or name in ("server", SERVER, ADMIN):
        raise CounterfoilError(
            f"{name[:50]!r} cannot name a bank. Use up to 40 small letters, digits and hyphens, a letter first, "
            "and neither 'server' nor 'coordinator'."
        )
    return name


def _checked_certificate(text: str) -> str:
    identity.parse(text)
    return text


Certificate = Annotated[str, AfterValidator(_checked_certificate)]


class Document(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: Literal[1] = 1

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate_json(path.read_bytes())
        except ValueError as error:
            raise CounterfoilError(f"{path} is not a {cls.__name__.lower()} file, or it is damaged.") from error

    def write(self, path: Path) -> None:
        _write(path, self.model_dump_json(indent=2))


class Federation(Document):
    """What all members have in common. None of it is secret."""

    host: str = Field(pattern=f"^{HOST_NAME}$")
    port: int = Field(gt=0, lt=2**16)
    authority: Certificate
    public_schema: Schema

    @property
    def address(self) -> str:
        return f"{self.host}:{self.port}"

    @property
    def fingerprint(self) -> str:
        return identity.fingerprint(self.model_dump_json().encode())


class Kit(Document):
    """The coordinator's answer to a bank's request. It is of no use without that bank's key."""

    bank: Annotated[str, AfterValidator(check_bank_name)]
    certificate: Certificate
    federation: Federation


class _Folder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.log = self.path / "flare.log"

    def model(self, job_id: str) -> Path:
        return self.path / "models" / f"{job_id[:SHORT_ID]}.cfm"

    @contextmanager
    def alone(self, command: str) -> Iterator[None]:
        with (self.path / f".{command}.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise CounterfoilError(f"`federate {command}` is already running for {self.path}.") from None
            yield

    def _make(self) -> None:
        if self.path.exists() and (not self.path.is_dir() or any(self.path.iterdir())):
            raise CounterfoilError(f"{self.path} is already in use. Name a new folder.")
        self.path.mkdir(exist_ok=True, parents=True)
        self.path.chmod(0o700)
        (self.path / "models").mkdir()


class CoordinatorFolder(_Folder):
    @property
    def checkpoint(self) -> Path:
        return self.path / "job.checkpoint"

    def exists(self) -> bool:
        return (self.path / "federation.json").is_file()

    @cached_property
    def federation(self) -> Federation:
        if not self.exists():
            raise CounterfoilError(
                f"{self.path} is not a coordinator's folder. Make one with `federate init --schema`."
            )
        return Federation.read(self.path / "federation.json")

    def found(self, host: str, port: int, public_schema: Schema) -> None:
        self._make()
        for name in ("keys", "kits"):
            (self.path / name).mkdir()
        for name in ("authority", SERVER, ADMIN):
            identity.make_key(self._key(name))
        authority = identity.make_authority(identity.read_key(self._key("authority")))
        self.amend(Federation(host=host, port=port, authority=authority, public_schema=public_schema))

    def amend(self, federation: Federation) -> None:
        federation.write(self.path / "federation.json")
        self.federation = federation
        for bank in self.banks():
            Kit.read(self.kit(bank)).model_copy(update={"federation": federation}).write(self.kit(bank))

    def check_admissions(self, requests: list[tuple[str, identity.PublicKey]]) -> None:
        """A certificate cannot be taken back, so a name stays with its first key."""
        keys = {bank: identity.parse(Kit.read(self.kit(bank)).certificate).public_key() for bank in self.banks()}
        for bank, key in requests:
            if keys.setdefault(check_bank_name(bank), key) != key:
                raise CounterfoilError(f"The name {bank} is taken by a bank with another key. Ask under a new name.")
        if len(keys) > MOST_BANKS:
            raise CounterfoilError(f"A federation has at most {MOST_BANKS} banks.")

    def admit(self, bank: str, key: identity.PublicKey) -> None:
        Kit(bank=bank, certificate=self._certify(bank, key), federation=self.federation).write(self.kit(bank))

    def choose(self, wanted: Iterable[str] | None) -> list[str]:
        admitted = self.banks()
        if not admitted:
            raise CounterfoilError("No bank is admitted yet. Admit them with `federate init --admit REQUEST`.")
        chosen = sorted({wanted} if isinstance(wanted, str) else set(wanted or admitted))
        if unknown := [bank for bank in chosen if bank not in admitted]:
            raise CounterfoilError(f"{unknown[0]!r} is not admitted. The banks are {', '.join(admitted)}.")
        return chosen

    def check_outside(self, output: Path) -> None:
        if output.resolve().is_relative_to(self.path.resolve()):
            raise CounterfoilError(f"{self.path} holds the federation's keys and state. Choose an output outside it.")

    def banks(self) -> list[str]:
        return sorted(path.stem for path in (self.path / "kits").glob("*.kit"))

    def kit(self, bank: str) -> Path:
        return self.path / "kits" / f"{bank}.kit"

    def credentials(self, name: str) -> tuple[Path, str, str]:
        """The key, its certificate and the authority's, for SERVER or ADMIN."""
        identity.check_not_expired(self.federation.authority)
        key = identity.read_key(self._key(name)).public_key()
        role = "project_admin" if name == ADMIN else ""
        return self._key(name), self._certify(name, key, role), self.federation.authority

    def _certify(self, name: str, key: identity.PublicKey, role: str = "") -> str:
        return identity.certify(name, key, self.federation.authority, identity.read_key(self._key("authority")), role)

    def _key(self, name: str) -> Path:
        return self.path / "keys" / f"{name}.key"


class BankFolder(_Folder):
    def __init__(self, path: str | Path) -> None:
        super().__init__(path)
        self.key, self.ledger, self.sent = self.path / "bank.key", self.path / IN_FOLDER, self.path / "sent"
        self._kit = self.path / "bank.kit"

    def found(self, name: str) -> Path:
        """Make the bank's key, and return its request to join."""
        check_bank_name(name)
        self._make()
        identity.make_key(self.key)
        request = self.path / f"{name}.request"
        _write(request, identity.make_request(name, identity.read_key(self.key)))
        return request

    def open_kit(self, given: Path | None) -> Kit:
        """The kit that is given, or else the one that was kept."""
        if not self.key.is_file():
            raise CounterfoilError(f"{self.path} is not a bank's folder. Make one with `federate init --bank NAME`.")
        if given is None and not self._kit.exists():
            raise CounterfoilError("The first time, give the kit that the coordinator sent back, with --kit.")
        path = given or self._kit
        kit = Kit.read(path)
        certificate = identity.parse(kit.certificate)
        if certificate.public_key() != identity.read_key(self.key).public_key():
            raise CounterfoilError(f"{path} is another's kit: it was issued to {kit.bank}, not for the key {self.key}.")
        if identity.name_in(certificate) != kit.bank or not identity.is_issued_by(
            kit.certificate, kit.federation.authority
        ):
            raise CounterfoilError(f"The certificate in {path} was not issued to this bank by that federation.")
        identity.check_not_expired(kit.certificate)
        return kit

    def keep(self, kit: Kit) -> None:
        kit.write(self._kit)


def _write(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
