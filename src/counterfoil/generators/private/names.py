"""The columns that a private ledger's model has of its own. No file's column starts with a null character."""

# Of an item
SORT, SIZE, ZEROS, MONTHDAY, WEEKDAY, HABIT = "\0sort", "\0size", "\0zeros", "\0monthday", "\0weekday", "\0habit"
# Of an account
LEVEL, RATE, LATE, EARLY = "\0level", "\0rate", "\0late", "\0early"
OPENING, USUAL, OVERDRAWN = "\0opening", "\0usual balance", "\0overdrawn"
# Of a row that is being drawn
OWNER, STEP = "\0owner", "\0step"


def series_of(sort: int) -> str:
    """The column that counts an account's series of one sort."""
    return f"\0series of {sort}"
