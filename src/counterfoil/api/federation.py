"""Training across banks: a simulation of it, and what one bank does on its own side."""

from pathlib import Path
from typing import Any, Unpack

from counterfoil.federated.agreement import check_rows
from counterfoil.federated.bank import Bank
from counterfoil.files.options import Reading
from counterfoil.files.source import load_like
from counterfoil.privacy.ledger import PrivacyLedger
from counterfoil.schema.given import read_schema
from counterfoil.schema.model import Schema


def open_bank(data: Any, schema: Schema | str | Path, ledger: PrivacyLedger, **reading: Unpack[Reading]) -> Bank:
    """A bank that answers a coordinator from `data`, once that has been checked against the public schema."""
    schema = schema if isinstance(schema, Schema) else read_schema(Path(schema).expanduser())
    frame = load_like(data, schema, **reading).frame
    check_rows(frame, schema)
    return Bank(frame, schema, ledger)
