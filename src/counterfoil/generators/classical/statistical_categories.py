"""The categories that the statistical method fits one by one."""

import numpy as np

from counterfoil.arrays import Array
from counterfoil.generators.columns.texture import month_of
from counterfoil.generators.ledger.catalog import Catalog, codes_of
from counterfoil.generators.sequence.outline import Transactions
from counterfoil.prepare.bins import CodeBins
from counterfoil.prepare.rarity import FEWEST, count_units, reach
from counterfoil.store.record import Record, Stored

FREE, MONTHLY, OPENING = range(3)
MOST_OWN = 24  # parties with a category to themselves
FEWEST_MONTHS = 3
MOST_IRREGULAR = 0.15  # of a monthly payment's months may have no row, or several


class Categories(Record):
    """An item is an entry of the catalog with a label and a role. Each category is a bin of items."""

    entry: Stored  # of each item
    label: Stored
    bins: CodeBins
    role: Stored  # of each category

    @classmethod
    def fit(cls, real: Transactions, monthly: Array, catalog: Catalog, label: Array) -> tuple["Categories", Array]:
        """The categories, and each row's item."""
        role = np.where(monthly, MONTHLY, np.where(np.diff(real.account, prepend=-1) != 0, OPENING, FREE))
        item, first = codes_of([role, label, real.entry])
        role, label, entry, rows = role[first], label[first], real.entry[first], np.bincount(item)

        def public(codes: Array, among: Array) -> Array:
            """For each item, whether enough accounts use the items that are `among` and have its code."""
            used = among[item]
            return among & (reach(codes[item[used]], real.account[used], len(codes))[codes] >= FEWEST)

        own = public(np.arange(len(first)), role != OPENING)
        own &= np.argsort(np.argsort(-rows * own, kind="stable")) < MOST_OWN
        grouped = public(codes_of([role, label, catalog.group[entry]])[0], ~own)
        finer = np.where(own, 1 + entry, np.where(grouped, -1 - catalog.group[entry], 0))
        category, example = codes_of([role, label, catalog.sign[entry], finer])
        order, starts = np.argsort(category, kind="stable"), np.append(0, np.cumsum(np.bincount(category)))
        bins = CodeBins(order=order, starts=starts, weights=rows.astype(float))
        return cls(entry=entry, label=label, bins=bins, role=role[example]), item


def monthly_rows(real: Transactions) -> Array:
    """The rows of those parties that an account deals with once a month."""
    stream, first = codes_of([real.account, real.entry])
    month = month_of(real.day)
    months = np.bincount(stream[codes_of([stream, month])[1]])
    last = month[first]
    np.maximum.at(last, stream, month)
    span = last - month[first] + 1
    monthly = ((months >= FEWEST_MONTHS) & (span + np.bincount(stream) - 2 * months <= MOST_IRREGULAR * span))[stream]
    return monthly & (count_units(real.account[monthly]) >= FEWEST)
