"""A fitted generator: drawing from it, saving it and opening it."""

import tempfile
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any, Unpack

from pydantic import BeforeValidator, ValidationInfo

from counterfoil.errors import CounterfoilError
from counterfoil.files import folder
from counterfoil.files.atomic import check_output
from counterfoil.files.formats import is_statement
from counterfoil.files.place import Place
from counterfoil.files.shelf import Shelf
from counterfoil.files.source import Layout, restore
from counterfoil.files.write import Named, Rows, check_data_outputs, write_together
from counterfoil.generators.base import Fitted, Twin
from counterfoil.generators.contract import Blocks
from counterfoil.generators.drawing.sampler import Outlet
from counterfoil.generators.request import Request, Wishes
from counterfoil.prepare.preparation import ColumnTreatment
from counterfoil.privacy.guarantee import Guarantee
from counterfoil.review.lessons import Lessons
from counterfoil.schema.model import Schema
from counterfoil.store import archive
from counterfoil.store.record import Record

if TYPE_CHECKING:
    from counterfoil.generators.ledger_twin import LedgerTwin
    from counterfoil.generators.private.ledger import PrivateLedger
    from counterfoil.generators.private.table import PrivateTable
    from counterfoil.generators.table_twin import TableTwin

    AnyTwin = TableTwin | LedgerTwin | PrivateTable | PrivateLedger
else:
    AnyTwin = Any

KIND = "twin"
# By shape. Only the one that a file holds is imported, which matters to a small sample.
TWINS = {
    "table": "table_twin:TableTwin",
    "ledger": "ledger_twin:LedgerTwin",
    "private table": "private.table:PrivateTable",
    "private ledger": "private.ledger:PrivateLedger",
}


def _stored_twin(value: Any, info: ValidationInfo) -> Any:
    if isinstance(value, Fitted):
        return value
    return resolve_name(f"counterfoil.generators.{TWINS[value['shape']]}").model_validate(value, context=info.context)


class Content(Record):
    twin: Annotated[AnyTwin, BeforeValidator(_stored_twin)]
    layout: Layout
    accounts_layout: Layout | None = None
    lessons: Lessons | None = None

    @property
    def drawing(self) -> Fitted:
        """The twin to draw from: it avoids what a review rejected."""
        if not self.lessons or not isinstance(self.twin, Twin):
            return self.twin
        from counterfoil.review.critic import with_critic

        return with_critic(self.twin, self.lessons)


class Model:
    """A fitted generator, from `fit` or `load`.

    Every way to draw takes the same keywords:

    num_rows, num_accounts : int
        By default, as many as the data had.
    where : dict
        Columns and the value (or list of values) that each must have. On a ledger it selects whole accounts.
    start, end : date or "YYYY-MM-DD"
        A ledger's first and last day. They may lie outside the data's own period.
    first : dict
        For the methods "tabgpt" and "gpt2": columns and values of the transaction that every account starts with.
    seed : int
        The same seed gives the same twin.
    scheduler : str
        The address of a Dask scheduler, whose workers then draw. The twin is the same as without them.
    """

    def __init__(self, content: Content, inputs: list[Place | None]) -> None:
        self.content, self.inputs = content, inputs

    @property
    def schema(self) -> Schema:
        """The columns, types and roles of the data that was learned."""
        return self.content.twin.source

    @property
    def treatment(self) -> list[ColumnTreatment]:
        """What became of each column."""
        return self.content.twin.treatment

    @property
    def guarantee(self) -> Guarantee | None:
        """Epsilon, delta and the unit, for a model that was fitted with `epsilon`."""
        return getattr(self.content.twin, "guarantee", None)

    @property
    def lessons(self) -> Lessons | None:
        """What `fit(review=...)` learned: acceptance by round, the flaws avoided, and scores before and after."""
        return self.content.lessons

    def sample(self, **wishes: Unpack[Wishes]) -> Any:
        """A twin with the columns and dtypes of the data, as pandas if that was pandas and otherwise as Polars."""
        return restore(self.content.drawing.sample(**wishes), self.content.layout)

    def sample_with_accounts(self, **wishes: Unpack[Wishes]) -> tuple[Any, Any]:
        """A ledger and its accounts table, for a model that was fitted with `accounts_table`."""
        accounts_layout = self._accounts_layout()
        ledger, accounts = self.content.drawing.sample_with_accounts(Request(**wishes))
        return restore(ledger, self.content.layout), restore(accounts, accounts_layout)

    def write(self, path: Named, *, accounts_out: Named | None = None, **wishes: Unpack[Wishes]) -> None:
        """Stream a twin in the data's layout to a file, a database, or a folder of Parquet parts such as "twin/"."""
        request, layout = Request(**wishes), self.content.layout
        output, *others = check_data_outputs([path, accounts_out], self.inputs)
        # Beside the output there is room for the rows, while the system's scratch folder may be kept in memory.
        scratch = output.path.resolve().parent if output.path else Path(tempfile.gettempdir())
        outlet, jobs = Outlet(scratch=scratch), []
        if folder.is_folder(output):
            outlet = replace(outlet, pack=partial(folder.encoded, layout=layout))
        with ExitStack() as stack:
            if others:
                accounts = stack.enter_context(Shelf(scratch))  # filled while the ledger is written
                outlet = replace(outlet, take_accounts=accounts.add)
                jobs.append(Rows(accounts, others[0], self._accounts_layout()))
            batches = stack.enter_context(closing(self.content.drawing.batches(request, outlet)))
            write_together(Rows(batches, output, layout, self.schema), *jobs)

    def save(self, path: str | Path) -> None:
        """Write the model file, which `load` opens."""
        path = Path(path).expanduser()
        check_output(path, self.inputs)
        archive.save(path, KIND, self.content)

    def __repr__(self) -> str:
        twin = self.content.twin
        learned = f"learned from {twin.rows:,} rows of {len(twin.source.columns)} columns"
        return f"Model(method={twin.method!r}, {learned}{f', {self.guarantee}' if self.guarantee else ''})"

    def _accounts_layout(self) -> Layout:
        if self.content.accounts_layout is None:
            raise CounterfoilError("This model has no accounts table. Fit it with --accounts-table.")
        return self.content.accounts_layout


def load_twin(path: Path) -> Model:
    return Model(archive.load(path, KIND, Content), [])


def write_for_scoring(
    model: Model, output: Place, wishes: Wishes, accounts_out: Place | None = None
) -> Callable[[], Any]:
    """Write a twin, and give a function that returns those same rows for `evaluate`."""
    if wishes.get("seed") is None:
        wishes = wishes | {"seed": Blocks.of(None).entropy}
    model.write(output, accounts_out=accounts_out, **wishes)
    # A statement has columns of its own, and a database table may hold older rows.
    readable = output.path and not is_statement(output.path)
    return lambda: output if readable else {output.name: model.sample(**wishes)}
