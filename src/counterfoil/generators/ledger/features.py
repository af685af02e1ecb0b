"""What each model of an event is given, from the account's memory and profile. Training and drawing both call these."""

import numpy as np

from counterfoil.arrays import Array
from counterfoil.generators.ledger import memory as mem
from counterfoil.generators.ledger.amounts import Payments
from counterfoil.generators.ledger.catalog import IDENTITY, Catalog
from counterfoil.generators.ledger.profile import Accounts
from counterfoil.trees.conditional import Given

SITUATION, RUN = range(2)  # the first features of a label; the second counts the flagged rows just before
AGAINST_USUAL_BALANCE = -1  # the last feature of an account
LAST_DAYS = 62  # before an account closes; until then, how long it has left says nothing


def about_accounts(state: Array, accounts: Accounts, account: Array, day: Array, balance: Array) -> Array:
    left = np.minimum(accounts.closed[account] - day, LAST_DAYS).clip(0)
    level = np.nan_to_num(np.arcsinh(balance / 100) - np.arcsinh(accounts.sizes[1, account] / 100))
    own = np.clip([left // 4, 128 + 24 * level], 0, 255).astype(np.uint8)
    return np.concatenate([state.T, accounts.features[:, account], own])


def about_payments(
    labelled: Array, streams: Array, sizes: Array, cadence: Array, entry: Array, habits: Array, catalog: Catalog
) -> Payments:
    """The label is the last feature."""
    own = np.array([np.where(labelled[mem.GROUP_BEFORE] == 0, 255, catalog.traits[IDENTITY, entry]), cadence])
    features = np.concatenate([catalog.traits[:, entry], own.astype(np.uint8), streams.T, labelled])
    # Only free spending adapts to the balance: a salary or a rent is what it is.
    room = ((catalog.sign[entry] < 0) & (cadence == 0)) * sizes[:, mem.S_BALANCE]
    return Payments(features, sizes.T, catalog.typical[entry], habits, np.where(room > 0, room, np.nan))


def given_labels(state: Array, cadence: Array) -> Given:
    run = state[mem.IN_EPISODE] * (cadence == 0)
    situation = np.where(cadence > 0, 0, 1 + 2 * np.minimum(run, 8) + (state[mem.SINCE_FREE_ROW] > 0))
    return Given(np.concatenate([np.array([situation, run], np.uint8), state]))


def section_before(labelled: Array, catalog: Catalog) -> Array:
    """Of the last free row, or -1."""
    return np.append(-1, catalog.sections)[labelled[mem.FREE_GROUP_BEFORE]]


def given_groups(labelled: Array, stays: Array, catalog: Catalog) -> Given:
    """A row that `stays` is in the same section as the last free row."""
    section = section_before(labelled, catalog)
    stays = stays & (section >= 0)
    low = np.where(stays, catalog.sections.searchsorted(section), 0)
    high = np.where(stays, catalog.sections.searchsorted(section, "right"), catalog.groups) - 1
    features = np.concatenate([labelled[:-1], np.array([section + 1, stays], np.uint8), labelled[-1:]])
    return Given(features, [labelled[mem.FREE_GROUP_BEFORE].astype(np.int64) - 1], low, high)


def given_choices(features: Array, options: Array) -> Given:
    return Given(features, high=(options >= 0).sum(axis=1))


def given_dues(payments: Payments) -> Given:
    return Given(payments.features[:-1])  # what does not happen has no label
