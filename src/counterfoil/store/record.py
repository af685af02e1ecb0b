"""The base of everything kept in a model file: typed fields, some of them arrays."""

from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator, SerializationInfo, ValidationInfo

from counterfoil.arrays import Array


def _set_aside(array: Array, info: SerializationInfo) -> str:
    arrays: Any = info.context
    key = str(len(arrays))
    arrays[key] = array
    return key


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
