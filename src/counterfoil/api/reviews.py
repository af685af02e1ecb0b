"""Reviewing a model's samples, and fitting the next model with the marks."""

import logging
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from counterfoil.api.model import Content, Model, load_twin
from counterfoil.errors import CounterfoilError
from counterfoil.extras import needs
from counterfoil.files.atomic import check_output
from counterfoil.files.options import reading_options
from counterfoil.files.place import Place
from counterfoil.files.source import Options, Source, load_like, restore
from counterfoil.generators.base import Twin
from counterfoil.generators.request import check_seed
from counterfoil.review import samples as sampling
from counterfoil.review import sheet
from counterfoil.review.file import ReviewFile
from counterfoil.review.lessons import Round
from counterfoil.review.samples import SAMPLE, Mark, Pointer
from counterfoil.review.summary import acceptance, tell
from counterfoil.schema.model import NUMERIC

logger = logging.getLogger(__name__)

SUFFIX = ".review"
USUAL_SAMPLES = {"table": 100, "ledger": 30}
MOST_SAMPLES = {"table": 10_000, "ledger": 1_000}  # in a round
NOT_WITH_REVIEW = {"checkpoint": "--checkpoint", "training_report": "--training-report", "plot_epochs": "--plot-epoch"}


@dataclass(frozen=True)
class Sample:
    """A generated row, or a whole statement. `rows` is pandas if the model's data was, and otherwise Polars."""

    id: int
    rows: Any
    mark: Mark | None


class Review:
    """One model's round in a review file, which is begun or resumed. Every mark is saved at once.

    Parameters
    ----------
    model : Model or path
    file : path
        By default it is beside the model file: the review that the model learned from, or else one of the model's name.
    num_samples : int
        How many the round should have. A new one has 100 rows or 30 statements.
    seed : int
        The same seed gives the same samples.
    """

    def __init__(
        self,
        model: Model | str | Path,
        file: str | Path | None = None,
        *,
        num_samples: int | None = None,
        seed: int | None = None,
    ) -> None:
        check_seed(seed)
        self._model_path = None if isinstance(model, Model) else Path(model).expanduser()
        self._content = (model if isinstance(model, Model) else load_twin(Path(model).expanduser())).content
        self._shape, self._seed = self._content.twin.source.shape, seed
        self._check_size(1 if num_samples is None else num_samples)
        self.path = Path(file).expanduser() if file else self._usual_path()
        check_output(self.path, [self._model_path])
        self._file = ReviewFile(self.path)
        self._columns, self._headings = sampling.columns_of(self._content.twin)
        self.round = self._file.begin_round(self._model_bytes(), self._shape, self._columns)
        present = len(self._file.sample_ids(self.round))
        if (wanted := num_samples or present or USUAL_SAMPLES[self._shape]) > present:
            self.draw_more(wanted - present)
        if not isinstance(self._content.twin, Twin):
            logger.warning("This model has an epsilon. Its samples can be marked, but fit --review cannot use them.")

    @property
    def rounds(self) -> list[Round]:
        """Every round in the file, each with its `accepted`, `rejected` and `acceptance`."""
        return self._file.rounds()

    @property
    def samples(self) -> list[Sample]:
        """The round's samples, each with its `id`, `rows` and `mark`."""
        marks, layout = self._file.marks(), self._content.layout
        typed = pl.concat(self._file.typed(self.round))
        whole, start, found = restore(typed.drop(SAMPLE), layout), 0, []
        for length, key in typed[SAMPLE].rle().struct.unnest().rows():
            rows, start = whole[start : start + length], start + length
            rows = rows if isinstance(rows, pl.DataFrame) else rows.reset_index(drop=True)
            found.append(Sample(key, rows, marks.get(key)))
        return found

    def accept(self, sample: int) -> None:
        """Mark a sample as authentic."""
        self._file.set_marks({int(sample): Mark(True)})

    def reject(self, sample: int, *, field: Any = None, row: Any = None) -> None:
        """Say which field is wrong, if you can, and in a statement which row (from 1). Either may be a list."""
        fields, rows = ([*given] if isinstance(given, list | tuple) else [given] for given in (field, row))
        wrong = tuple(
            Pointer(None if name is None else str(name), None if place is None else int(place))
            for place in rows or [None]
            for name in fields or [None]
        )
        self._file.set_marks({int(sample): Mark(False, wrong)})

    def undo(self) -> int | None:
        """Take back the round's last mark, and give its sample."""
        return self._file.undo(self.round)

    def draw_more(self, count: int | None = None) -> None:
        """Add samples to the round: 100 rows or 30 statements, unless `count` is given."""
        present, count = len(self._file.sample_ids(self.round)), USUAL_SAMPLES[self._shape] if count is None else count
        self._check_size(count, present)
        # A stream for each draw, or one seed would show the same samples again.
        stream = np.random.default_rng(None if self._seed is None else [self._seed, self.round, present])
        typed = sampling.draw(self._content.drawing, int(count), int(stream.integers(2**62)))
        text = sampling.as_text(typed, self._content.layout, self._content.accounts_layout)
        self._file.add_samples(self.round, typed, text)

    def export_marks(self, path: str | Path) -> None:
        """Write the round's samples and marks as CSV, to be marked in a spreadsheet."""
        path = Path(path).expanduser()
        check_output(path, [self.path, self._model_path])
        sheet.write_sheet(self._file, self.round, self._shape == "ledger", path)

    def import_marks(self, path: str | Path) -> int:
        """Take the marks from such a file, and give the number that are new or changed."""
        return sheet.read_sheet(self._file, Path(path).expanduser())

    def serving(self, port: int | None = None) -> AbstractContextManager[str]:
        """The page, served in the background while the `with` block runs. It yields the link."""
        with needs("review", "The review page"):
            from counterfoil.review.server import Desk, serving

        schema = self._content.twin.source
        numbers = [column.name for column in schema.columns if column.type in NUMERIC]
        desk = Desk(self._file, self.round, self._shape == "ledger", self._headings, numbers, self.draw_more)
        return serving(desk, port or 0)

    def serve(self, port: int | None = None) -> None:
        """Print the page's link, and serve it until Ctrl-C."""
        with self.serving(port) as link, suppress(KeyboardInterrupt):
            print(link, flush=True)
            logger.info(f"Open that link in a browser. Each mark is saved in {self.path} at once. Ctrl-C stops.")
            while True:
                time.sleep(1)

    def __str__(self) -> str:
        return "\n".join(map(acceptance, self.rounds))

    def __repr__(self) -> str:
        return f"Review({str(self.path)!r}, round={self.round})"

    def _model_bytes(self) -> bytes:
        """A round is known by these. Versions save one model differently, so the review's own copy goes first."""
        given = self._model_path.read_bytes() if self._model_path else _bytes_of(self._content)
        if not self.path.is_file() or not self.path.stat().st_size or self._file.has_reviewed(given):
            return given
        last = self._file.model()
        return last if _bytes_of(_content_of(last)) == _bytes_of(_content_of(given)) else given

    def _usual_path(self) -> Path:
        if not self._model_path:
            raise CounterfoilError('Name the review\'s file, as in Review(model, "bank.review").')
        if lessons := self._content.lessons:
            earlier = self._model_path.parent / Path(lessons.file_name).name
            if earlier.is_file() and ReviewFile(earlier).id == lessons.review_id:
                return earlier
            logger.warning(f"{lessons.file_name} is not beside the model. To add to its marks, name it with --file.")
        return self._model_path.with_suffix(SUFFIX)

    def _check_size(self, count: Any, present: int = 0) -> None:
        if not (isinstance(count, Integral) and 1 <= int(count) <= MOST_SAMPLES[self._shape] - present):
            most = MOST_SAMPLES[self._shape]
            raise CounterfoilError(f"A round may have from 1 to {most:,} samples of a {self._shape}.")


def fit_reviewed(
    source: Source,
    accounts: Source | None,
    options: Options,
    *,
    review: Path,
    holdout: Any = None,
    **settings: Any,
) -> Model:
    """`fit` with a review. The other `settings` are for `generators.twin.learn`."""
    from counterfoil.review.comparing import fit_and_compare  # heavy, and not needed for marking

    if refused := [option for name, option in NOT_WITH_REVIEW.items() if name in settings]:
        raise CounterfoilError(f"{refused[0]} does not go with --review.")
    check_seed(settings.get("seed"))
    file = ReviewFile(review)
    reviewed = _content_of(file.model())
    if not isinstance(reviewed.twin, Twin):
        raise CounterfoilError(
            f"{review} is the review of a model with an epsilon. A model that learned from it would have no such "
            "guarantee, because no noise covers the marks."
        )
    held = None if holdout is None else load_like(holdout, source, **reading_options(options))
    table = (accounts.frame, accounts.schema) if accounts else None
    twin, lessons = fit_and_compare(
        source.frame,
        source.schema,
        table,
        file,
        reviewed.twin,
        reviewed.lessons,
        held.frame if held else None,
        settings,
    )
    tell(lessons)
    layouts = {"layout": source.layout, "accounts_layout": accounts.layout if accounts else None}
    inputs = [each.place for each in (source, accounts, held) if each]
    return Model(Content(twin=twin, lessons=lessons, **layouts), [*inputs, Place.of(review)])


@contextmanager
def _scratch_file() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="counterfoil-") as folder:
        yield Path(folder, "model.cfm")


def _content_of(saved: bytes) -> Content:
    with _scratch_file() as path:
        path.write_bytes(saved)
        return load_twin(path).content


def _bytes_of(content: Content) -> bytes:
    with _scratch_file() as path:
        Model(content, []).save(path)
        return path.read_bytes()
