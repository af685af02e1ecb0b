"""What an evaluation found, as plain data. Nothing here holds a real row, or a value that few accounts use."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, PlainSerializer, computed_field

from counterfoil.privacy.guarantee import Guarantee
from counterfoil.schema.model import Schema
from counterfoil.stats.intervals import Estimate

Status = Literal["pass", "fail", "not measured"]
Purpose = Literal["testing", "training", "sharing"]
Interval = Annotated[Estimate, PlainSerializer(Estimate._asdict)]

MOST_COLUMN_CHARTS = 60
PURPOSES: dict[Purpose, str] = {"testing": "testing software", "training": "training models", "sharing": "sharing"}


def spell(value: float, percent: bool = False) -> str:
    """To a thousandth, or to two digits where those would all be zero."""
    if 1e-9 < abs(value) < 0.001:
        return f"{100 * value:.2g}%" if percent else f"{value:.2g}"
    value = round(value, 3) + 0.0
    return f"{100 * value:g}%" if percent else f"{value:.3f}"


class Unmeasured(Exception):
    """Raised by a metric that applies to this data but cannot be measured on it. The message says why."""


class Score(BaseModel):
    """One metric for one twin. `twin` is None when it was not measured, and `note` then says why.

    `gap` is how much worse the twin is than real data, in the score's own units, and `p_value` is the chance
    of a gap as large if the twin were real data.
    """

    title: str = ""
    meaning: str = ""
    percent: bool = False
    twin: Interval | None = None
    holdout: Interval | None = None
    real: Interval | None = None
    gap: float | None = None
    p_value: float | None = None
    note: str | None = None
    details_title: str = ""
    details: dict[str, float] = {}


class Check(BaseModel):
    score: str
    status: Status
    limit: float
    reason: str


class Verdict(BaseModel):
    status: Status
    reasons: list[str]
    checks: list[Check]


class ColumnReport(BaseModel):
    """One column of a twin: what the generator did to it, and how near its shape is to the real one."""

    name: str
    type: str
    fate: str
    test: Literal["KS", "total variation"] | None = None
    shape: Interval | None = None
    holdout_shape: Interval | None = None
    chi_square: float | None = None
    chi_square_p_value: float | None = None


class Chart(BaseModel):
    """Shares by bin. A share is None where fewer than 5 accounts are behind it."""

    title: str
    section: str
    labels: list[str]
    real: list[float | None]
    holdout: list[float | None] | None
    twins: list[list[float | None]]


class File(BaseModel):
    """What was judged. The hash is of the file's bytes or, for a frame, of its typed rows written as CSV."""

    name: str
    hashed: Literal["file", "frame"]
    sha256: str
    rows: int
    accounts: int | None


class TwinResult(BaseModel):
    name: str
    file: File
    verdicts: dict[Purpose, Verdict]
    scores: dict[str, dict[str, Score]]
    columns: list[ColumnReport]
    samples: list[list[dict[str, str]]]


class Evaluation(BaseModel):
    version: Literal[1] = 1
    twins: list[TwinResult]
    notes: list[str]
    guarantee: Guarantee | None = None  # of the model that the twin came from
    charts: list[Chart]
    real: File
    holdout: File | None
    data: Schema
    policy: dict[str, Any]
    seed: int
    versions: dict[str, str]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def scope(self) -> str:
        """What a formal guarantee covers here, and what it does not."""
        if self.guarantee is None:
            return "This report reads real data, and is outside any privacy guarantee that a twin may have."
        return (
            f"The twin's model is differentially private: {self.guarantee}. This report reads real data and is "
            "outside that guarantee. Keep it inside the bank, and do not pick among twins by it."
        )
