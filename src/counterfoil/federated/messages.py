"""What passes between the coordinator and a bank: JSON and arrays, as bytes. Reading a message runs no code."""

from typing import Annotated, Any, Literal, Self

import numpy as np
import safetensors.numpy
from pydantic import Field
from safetensors import SafetensorError

from counterfoil.errors import CounterfoilError
from counterfoil.federated.job import Job
from counterfoil.federated.wire import MOST_BYTES, MOST_REFUSAL
from counterfoil.fraud.bins import Bins
from counterfoil.fraud.shared import LARGEST, Forest, Network
from counterfoil.schema.model import Schema
from counterfoil.store.record import Record, Stored, taken_apart

JSON = "json"


class _Message(Record):
    version: Literal[1] = 1
    job_id: Annotated[str, Field(pattern=r"^[0-9a-f]{0,32}$")]
    round: Annotated[int, Field(ge=0)]

    def to_bytes(self) -> bytes:
        fields, arrays = taken_apart(self)
        arrays = {key: np.ascontiguousarray(array) for key, array in arrays.items()}
        return safetensors.numpy.save(arrays | {JSON: np.frombuffer(fields, np.uint8)})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        if len(data) > MOST_BYTES:
            raise CounterfoilError(f"The message is over the limit of {MOST_BYTES >> 20} MiB.")
        try:
            arrays = safetensors.numpy.load(data)
            return cls.model_validate_json(arrays[JSON].tobytes(), context=arrays)
        except (SafetensorError, LookupError, TypeError, ValueError) as error:
            raise CounterfoilError("The message is damaged, or from another version of Counterfoil.") from error


class Descent(Record):
    """How a bank is to step. None of it bears on privacy, since the noise follows the thresholds and the scales."""

    thresholds: Stored
    scales: Stored | None = None
    step_size: Annotated[float, Field(ge=0, le=LARGEST)]


class Request(_Message):
    job: Job
    data: Schema
    bins: list[Bins] = Field(default_factory=list)
    model: Network | Forest | None = None
    descent: Descent | None = None
    reach: Annotated[float, Field(ge=1, le=1000)] = 1.0  # how many rows' worth one unit may count for


class Reply(_Message):
    """Noisy numbers, a refusal, or neither, which accepts an offer."""

    values: Stored | None = None
    refusal: Annotated[str, Field(max_length=MOST_REFUSAL)] | None = None


def describe(reply: bytes) -> dict[str, Any]:
    """What a reply holds, for a bank's log."""
    message = Reply.from_bytes(reply)
    numbers = 0 if message.values is None else message.values.size
    return {"job": message.job_id, "round": message.round, "noisy_numbers": numbers, "refusal": message.refusal}
