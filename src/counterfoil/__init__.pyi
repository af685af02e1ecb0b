from .errors import CounterfoilError as CounterfoilError
from .schema.model import Schema as Schema
from .api.simulate import simulate as simulate
from .simulator.config import BankConfig as BankConfig
