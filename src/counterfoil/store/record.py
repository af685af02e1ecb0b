"""The base of everything kept in a model file: typed fields, some of them arrays."""

from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator, SerializationInfo, ValidationInfo

from counterfoil.arrays import Array


def _set_aside(array: Array, info: SerializationInfo) -> str:
    """Pydantic may go through a field of several types twice, and an array must keep its first key."""
    aside: Any = info.context
    return str(aside.setdefault(id(array), (len(aside), array))[0])


def _take_back(value: Any, info: ValidationInfo) -> Array:
    if isinstance(value, np.ndarray):
        return value
    arrays: Any = info.context
    return arrays[value]


# In the JSON an array is only a key; the numbers are kept beside it.
Stored = Annotated[Array, PlainValidator(_take_back), PlainSerializer(_set_aside)]


class Record(BaseModel):
    """Plain data that `store.archive` can save. Annotate array fields as `Stored`."""

    model_config = ConfigDict(extra="forbid", ser_json_inf_nan="constants", defer_build=True)


def taken_apart(record: Record) -> tuple[bytes, dict[str, Array]]:
    """Its JSON, and its arrays by the keys that stand for them there."""
    aside: dict[int, tuple[int, Array]] = {}
    fields = record.model_dump_json(context=aside).encode()
    return fields, {str(key): np.asarray(array, order="C") for key, array in aside.values()}
