"""Text files, plain or gzipped, in any encoding: in as tidy UTF-8, and out as they came."""

import codecs
import gzip
import io
import logging
import mmap
import re
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import TypeVar

import chardet
import numpy as np

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.files import limits
from counterfoil.files.layout import Dialect
from counterfoil.parallel import in_order

logger = logging.getLogger(__name__)

Data = bytes | mmap.mmap  # a file that needs no change is not copied into memory
Found = TypeVar("Found")

PIECE_BYTES = 1 << 18  # stays in the processor's cache
STRETCH_BYTES = 64 * PIECE_BYTES
BLOCK_BYTES = 64 * PIECE_BYTES  # read at a time
COUNTED_BYTES = 16 * PIECE_BYTES
GZIP_LEVEL = 4

_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_LEGACY = ["cp1252", "cp1250", "cp1251", "cp1254", "iso8859-2", "mac-roman", "cp850", "cp932", "gb18030", "cp949"]
_INVISIBLE = dict.fromkeys("\0\x1a\ufeff\u200b\u200e", "") | {"\xa0": " "}
_ACCENTS = b"\xcc"  # how UTF-8 begins an accent that is stored apart from its letter


def read_text(path: Path, asked: str | None = None, like: str | None = None) -> tuple[str, Dialect]:
    """The text of a file, with plain line ends, and how it was saved."""
    data, dialect = read_utf8(path, asked, like)
    with _decoding(path, dialect.encoding):
        return str(data, "utf-8").replace("\r\n", "\n"), dialect


def read_utf8(path: Path, asked: str | None, like: str | None = None) -> tuple[Data, Dialect]:
    """A file as UTF-8 whose lines end in LF or CRLF, and how it was saved. `like` is a related file's encoding."""
    data = _unpacked(path) if _is_gzip(path) else _mapped(path)
    encoding = _encoding_of(data, path, asked, like)
    if encoding not in (None, "utf-8"):
        with _decoding(path, encoding):
            data = str(data, encoding).encode()
    head, dialect = data[:PIECE_BYTES], Dialect(encoding=encoding or "utf-8")
    _note_marks(head, dialect)
    return _tidy(data, head, is_ascii=encoding is None), dialect


def utf8_blocks(path: Path, asked: str | None, dialect: Dialect) -> Iterator[bytes]:
    """The same text in blocks of whole lines. `dialect` is filled in as they are read."""
    head = None
    for block, _ in recut(_as_utf8(path, asked, dialect), _end_of_lines):
        if head is None:
            _note_marks(head := block[:PIECE_BYTES], dialect)
        yield _tidy(block, head, is_ascii=block.isascii())[:]


def recut(blocks: Iterable[bytes], end_of: Callable[[bytes], int]) -> Iterator[tuple[bytes, bool]]:
    """The same bytes, cut where `end_of` says, and whether each block is the last."""
    held = b""
    for block in blocks:
        if held:
            yield held[: (end := end_of(held))], False
            block = held[end:] + block
        held = block
    yield held, True


def estimated_lines(path: Path) -> int:
    start, packed = next(_blocks(path, COUNTED_BYTES), (b"", 1))
    return max(start.count(b"\n"), start.count(b"\r")) * path.stat().st_size // packed


def undecodable(path: Path, encoding: str) -> CounterfoilError:
    return CounterfoilError(f"{path} cannot be read as {encoding}. Name its encoding with --encoding.")


def scan(work: Callable[[int, Array], Found], data: Data, start: int = 0) -> Iterator[Found]:
    """What `work` makes of each piece of the bytes and its place, in order and on all cores."""
    codes = np.frombuffer(data, np.uint8)

    def stretch(first: int) -> list[Found]:
        places = range(first, min(first + STRETCH_BYTES, len(codes)), PIECE_BYTES)
        return [work(at, codes[at : at + PIECE_BYTES]) for at in places]

    return chain.from_iterable(in_order(stretch, range(start, len(codes), STRETCH_BYTES)))


@contextmanager
def _decoding(path: Path, encoding: str) -> Iterator[None]:
    try:
        yield
    except CounterfoilError:
        raise
    except (ValueError, LookupError) as error:
        raise undecodable(path, encoding) from error


def _encoding_of(data: Data, path: Path, asked: str | None, like: str | None) -> str | None:
    """The codec that leaves a byte order mark in the text. None for ASCII, which could be the start of any."""
    if not (encoding := asked):
        at = next((at for at, top in scan(lambda at, piece: (at, piece.max()), data) if top > 127), None)
        if at is None and b"\0" not in data[:PIECE_BYTES]:
            return None
        encoding = chardet.detect(
            data[at or 0 : (at or 0) + PIECE_BYTES],
            max_bytes=PIECE_BYTES - 1,
            include_encodings=[*_UNICODE, *([like] if like in _LEGACY else _LEGACY)],
            no_match_encoding=None,
        )["encoding"]
    if encoding is None:
        raise CounterfoilError(f"{path} is not text. If it is, name its encoding with --encoding.")
    if not asked and not encoding.lower().startswith(("ascii", "utf")):
        logger.info(f"Reading {path.name} as {encoding}. If its letters come out wrong, pass --encoding.")
    with _decoding(path, encoding):
        name = codecs.lookup(encoding).name.replace("ascii", "utf-8").removesuffix("-sig")
    return name + ("-be" if data[:1] in (b"\xfe", b"\0") else "-le") if name in ("utf-16", "utf-32") else name


def _as_utf8(path: Path, asked: str | None, dialect: Dialect) -> Iterator[bytes]:
    blocks = (block for block, _ in _blocks(path, BLOCK_BYTES))
    for block in blocks:
        if (encoding := _encoding_of(block, path, asked, None)) is None:
            yield block
            continue
        dialect.encoding, rest = encoding, chain([block], blocks)
        with _decoding(path, encoding):
            yield from rest if encoding == "utf-8" else map(str.encode, codecs.iterdecode(rest, encoding))


def _end_of_lines(text: bytes) -> int:
    return max(text.rfind(b"\n"), text.rfind(b"\r", 0, -1)) + 1 or len(text)


def _note_marks(head: bytes, dialect: Dialect) -> None:
    dialect.byte_order_mark = head.startswith(codecs.BOM_UTF8)
    dialect.line_end = (max((b"\r\n", b"\n", b"\r"), key=head.count) if b"\r" in head else b"\n").decode()
    dialect.no_break_spaces = re.search(rb"\d\xc2\xa0", head) is not None


def _tidy(data: Data, head: bytes, *, is_ascii: bool) -> Data:
    if re.search(rb"\r[^\n]", head):
        data = data[:].replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    for invisible, plain in _INVISIBLE.items():
        sought = invisible.encode()
        if is_ascii and not invisible.isascii():
            continue
        # One byte is found far faster than several.
        if all(data.find(bytes([code])) >= 0 for code in sought) and data.find(sought) >= 0:
            data = data[:].replace(sought, plain.encode())
    if not is_ascii and data.find(_ACCENTS) >= 0:
        return unicodedata.normalize("NFC", str(data, "utf-8", "surrogateescape")).encode("utf-8", "surrogateescape")
    return data


def _is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _check_size(size: int, path: Path) -> None:
    if size > limits.MAX_TEXT_BYTES:
        raise CounterfoilError(f"{path} holds more than {limits.MAX_TEXT_BYTES >> 30} GB of text. Save it as Parquet.")


def _mapped(path: Path) -> Data:
    _check_size(size := path.stat().st_size, path)
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if size > PIECE_BYTES else file.read()


def _unpacked(path: Path) -> bytes:
    text = io.BytesIO()
    for block, _ in _blocks(path, BLOCK_BYTES):
        _check_size(text.tell() + text.write(block), path)
    return text.getvalue()


def _blocks(path: Path, size: int) -> Iterator[tuple[bytes, int]]:
    """The file's bytes, unpacked, each block with how far into the file it took them."""
    try:
        with path.open("rb") as packed, gzip.open(packed) if _is_gzip(path) else packed as file:
            while block := file.read(size):
                if file.tell() > max(limits.FREELY_UNPACKED_BYTES, limits.MAX_COMPRESSION * packed.tell()):
                    raise CounterfoilError(
                        f"{path} unpacks to over {limits.MAX_COMPRESSION} times its size. "
                        "If that is as it should be, unpack it first."
                    )
                yield block, packed.tell()
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise CounterfoilError(f"{path} is damaged, or is not gzipped.") from error


def write_text(parts: Iterable[bytes], path: Path, dialect: Dialect) -> None:
    """Write whole lines of UTF-8 in the dialect's encoding."""
    with gzip.GzipFile(path, "wb", GZIP_LEVEL, mtime=0) if _is_gzip(path) else path.open("wb") as file:
        if dialect.byte_order_mark:
            file.write(_encoded(codecs.BOM_UTF8, dialect.encoding))
        for part in parts:
            file.write(_encoded(part, dialect.encoding))


def _encoded(utf8: bytes, encoding: str) -> bytes:
    try:
        return utf8 if encoding == "utf-8" else utf8.decode().encode(encoding)
    except (ValueError, LookupError) as error:
        raise CounterfoilError(
            f"Some text cannot be written in the source's encoding, {encoding}. "
            "Save the source as UTF-8, or write another format."
        ) from error
