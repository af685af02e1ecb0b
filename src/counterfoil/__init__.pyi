from .errors import CounterfoilError as CounterfoilError
from .schema.model import Schema as Schema
