"""Limits on what another party sends. FLARE's processes import this, so it imports nothing."""

MOST_BYTES = 64 * 1024**2  # of one request or reply
MOST_REFUSAL = 1000  # characters


def printable(text: str) -> str:
    """Another party's text, made safe for a terminal."""
    return "".join(character if character.isprintable() else " " for character in text[:MOST_REFUSAL])
