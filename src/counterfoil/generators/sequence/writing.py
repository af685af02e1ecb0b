"""Writing accounts' histories with a token network: many side by side, one window after another."""

from dataclasses import replace

import numpy as np
import torch

from counterfoil.arrays import Array
from counterfoil.generators.ledger.calendar import Days
from counterfoil.generators.sequence.fields import AMOUNT, CLOCK, DAY, ENTRY, OPENS, SAME_DAY, STEP, Fields, Rows
from counterfoil.generators.sequence.grammar import END, Spelling, spell, windows
from counterfoil.generators.sequence.header import Header
from counterfoil.generators.sequence.lives import Lives
from counterfoil.generators.sequence.network import Network, Past
from counterfoil.generators.sequence.rates import draw_by
from counterfoil.progress import track

STILL_WRITING = 0.8  # below this share of a batch, the finished windows are taken out of it


class Writer:
    """Each stretch of a long account counts as an account here."""

    def __init__(
        self,
        network: Network,
        fields: Fields,
        header: Header,
        spellings: list[Spelling],
        lives: Lives,
        days: Days,
        opening: dict[int, Array],
        rng: np.random.Generator,
    ) -> None:
        """`opening` has, by field, further weights on the values of accounts' first rows."""
        count, width = len(lives.opened), len(fields.fields)
        self.network, self.fields, self.header = network, fields, header
        self.lives, self.days, self.rng = lives, days, rng
        self.spellings, self.header_spellings, self.opening = spellings[:width], spellings[width:], opening
        # Each account has its room in one table. The row that it is writing is at `start + written`.
        self.start, self.written = np.cumsum(lives.most_rows) - lives.most_rows, np.zeros(count, np.int64)
        account, self.open = np.repeat(np.arange(count), lives.most_rows), np.ones(count, bool)
        self.rows = Rows(
            account, 0 * account, 0 * account, 0 * account, 0 * account, np.zeros((len(account), width), np.int64)
        )
        self.last_sizes, self.entry = np.full((count, len(fields.entries)), -1, np.int16), fields.place_of(ENTRY)
        self._begin_row(np.arange(count), lives.opened)

    def run(self, window: int, carried: int, batch: int) -> Rows:
        """A window begins with the last `carried` rows of the one before, and is filled up to `window` rows."""
        with track("Writing transactions", self.lives.most_rows.sum()) as advance, torch.inference_mode():
            while len(waiting := np.flatnonzero(self.open)):
                # The longest go first, so that few are left to be written alone at the end.
                left = self.lives.most_rows - self.written
                accounts = waiting[np.argsort(-left[waiting], kind="stable")[:batch]]
                self._fill(accounts, window, carried)
                advance((left - (self.lives.most_rows - self.written) * self.open)[accounts].sum())
        rows = self.rows.take(np.arange(len(self.rows.account)) < self._current(self.rows.account))
        return replace(rows, account=self.lives.account[rows.account])

    def _current(self, accounts: Array) -> Array:
        return self.start[accounts] + self.written[accounts]

    def _begin_row(self, accounts: Array, day: Array) -> None:
        lives, row = self.lives, self._current(accounts)
        self.rows.before[row] = day
        self.rows.pace[row] = self.header.pace(
            lives.most_rows[accounts] - self.written[accounts], lives.closed[accounts] - day
        )

    def _fill(self, accounts: Array, window: int, carried: int) -> None:
        """One window for each. All advance a token at a time; where the next is known already, it is only read."""
        row = self.written[accounts, None] - carried + np.arange(carried)
        earlier = self.rows.take((self.start[accounts, None] + row.clip(0)).ravel())
        header = spell(self.header_spellings, np.column_stack([earlier.pace[::carried], self.lives.traits[accounts]]))
        spelled = spell(self.spellings, earlier.codes)
        known, length, _ = windows(header, spelled.reshape(*row.shape, -1), row >= 0)
        room = header.shape[1] + window * spelled.shape[1]
        tokens = np.pad(known, ((0, 0), (0, room - known.shape[1])))
        full, past = (self.written[accounts] - carried).clip(0) + window, Past(room)
        cursor = _Cursor(accounts, self.spellings)
        inside, writing, end = np.arange(len(accounts)), np.ones(len(accounts), bool), length.min()
        device = self.network.head.device
        while True:
            states = self.network(torch.as_tensor(tokens[inside, past.length : end], device=device), past)[:, -1]
            past.length = end
            if len(due := np.flatnonzero(writing[inside] & (length[inside] <= end))):
                tokens[inside[due], end] = self._next_tokens(cursor, inside[due], states[due])
            writing = self.open[accounts] & (self.written[accounts] < full)
            if not writing.any():
                return
            if writing[inside].mean() < STILL_WRITING:
                past.keep(torch.as_tensor(np.flatnonzero(writing[inside]), device=device))
                inside = np.flatnonzero(writing)
            end += 1

    def _next_tokens(self, cursor: "_Cursor", slots: Array, states: torch.Tensor) -> Array:
        tokens, places = np.zeros(len(slots), np.int64), cursor.place[slots]
        for place in np.unique(places).tolist():
            among = np.flatnonzero(places == place)
            here, spelling, weights = slots[among], self.spellings[place], cursor.weights[place]
            depth = cursor.depth[here]
            if len(new := here[depth == 0]):
                weights[new] = self._weights(place, cursor.accounts[new])
            mass = spelling.mass(weights[here], depth)
            allowed = np.flatnonzero(mass.any(axis=0))
            logits = self.network.logits(states[among], torch.as_tensor(spelling.tokens[allowed])).numpy(force=True)
            logits = np.where(mass[:, allowed] > 0, logits, -np.inf)
            chances = mass[:, allowed] * np.exp(logits - logits.max(axis=1, keepdims=True))
            chosen = allowed[draw_by(chances, np.arange(len(here)), self.rng)]
            tokens[among], weights[here] = spelling.tokens[chosen], spelling.narrowed(weights[here], depth, chosen)
            value = weights[here].argmax(axis=1)
            ended = spelling.places[depth + 1, value] == END
            cursor.depth[here] = np.where(ended, 0, depth + 1)
            cursor.place[here[ended]] = (place + 1) % len(self.spellings)
            self._note(place, cursor.accounts[here[ended]], value[ended])
        return tokens

    def _weights(self, place: int, accounts: Array) -> Array:
        weights = self.fields.weights(place, self.rows.take(self._current(accounts)), self.days).astype(np.float64)
        first = self.written[accounts] == 0
        opens = first & self.lives.opens[accounts]
        if place == STEP:
            weights[first, SAME_DAY] = 0  # that day belongs to the stretch before
            weights[opens] = np.arange(weights.shape[1]) == OPENS
        elif place in self.opening:
            weights[opens] *= self.opening[place]
        return weights

    def _note(self, place: int, accounts: Array, values: Array) -> None:
        row = self._current(accounts)
        self.rows.codes[row, place] = values
        if place == DAY:
            self.open[accounts] = self.rows.take(row).day <= self.lives.closed[accounts]
        if (name := self.fields.fields[place].name) == ENTRY:
            self.rows.size_before[row] = self.last_sizes[accounts, values]
        if name == AMOUNT:
            self.last_sizes[accounts, self.rows.codes[row, self.entry]] = values
        if name == CLOCK:
            self.rows.hour_before[(row + 1) % len(self.rows.account)] = values
        if place == len(self.spellings) - 1:
            self.written[accounts] += 1
            self.open[accounts] = more = self.written[accounts] < self.lives.most_rows[accounts]
            self._begin_row(accounts[more], self.rows.take(row[more]).day)


class _Cursor:
    """Where each account of a batch is in its row, and the weights of the values that its tokens so far still fit."""

    def __init__(self, accounts: Array, spellings: list[Spelling]) -> None:
        self.accounts = accounts
        self.place, self.depth = np.zeros((2, len(accounts)), np.int64)
        self.weights = [np.zeros((len(accounts), spelling.places.shape[1])) for spelling in spellings]
