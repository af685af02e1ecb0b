"""Text files, plain or gzipped, in any encoding: in as tidy UTF-8, and out as they came."""

import codecs
import gzip
import logging
import mmap
import re
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Iterator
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
GZIP_LEVEL = 4

_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_LEGACY = ["cp1252", "cp1250", "cp1251", "cp1254", "iso8859-2", "mac-roman", "cp850", "cp932", "gb18030", "cp949"]
_INVISIBLE = dict.fromkeys("\0\x1a\ufeff\u200b\u200e", "") | {"\xa0": " "}
_ACCENTS = b"\xcc"  # how UTF-8 begins an accent that is stored apart from its letter


def read_text(path: Path, encoding: str | None = None) -> str:
    """The text of a file, with plain line ends."""
    try:
        return str(read_utf8(path, encoding)[0], "utf-8").replace("\r\n", "\n")
    except UnicodeError as error:
        raise undecodable(path, "utf-8") from error


def read_utf8(path: Path, asked: str | None, like: str | None = None) -> tuple[Data, Dialect]:
    """A file as UTF-8 whose lines end in LF or CRLF, and how it was saved. `like` is a related file's encoding."""
    data = _unpacked(path) if _is_gzip(path) else _mapped(path)
    accented = next((at for at, top in scan(lambda at, piece: (at, piece.max()), data) if top > 127), None)
    if asked or (accented is None and b"\0" not in data[:PIECE_BYTES]):
        encoding = asked or "utf-8"
    else:  # the guess rests on the first bytes that it is given
        encoding = _encoding_of(data[accented or 0 : (accented or 0) + PIECE_BYTES], path, like)
    try:
        name = codecs.lookup(encoding).name.replace("ascii", "utf-8").removesuffix("-sig")
        if name in ("utf-16", "utf-32"):
            name += "-be" if data[:1] in (b"\xfe", b"\0") else "-le"
        data = data if name == "utf-8" else str(data, name).encode()
    except (ValueError, LookupError) as error:
        raise undecodable(path, encoding) from error
    head = data[:PIECE_BYTES]
    line_end = max((b"\r\n", b"\n", b"\r"), key=head.count) if b"\r" in head else b"\n"
    dialect = Dialect(
        encoding=name,
        byte_order_mark=head.startswith(codecs.BOM_UTF8),
        line_end=line_end.decode(),
        no_break_spaces=re.search(rb"\d\xc2\xa0", head) is not None,
    )
    if re.search(rb"\r[^\n]", head):
        data = data[:].replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return _tidy(data, is_ascii=accented is None), dialect


def undecodable(path: Path, encoding: str) -> CounterfoilError:
    return CounterfoilError(f"{path} cannot be read as {encoding}. Name its encoding with --encoding.")


def scan(work: Callable[[int, Array], Found], data: Data, start: int = 0) -> Iterator[Found]:
    """What `work` makes of each piece of the bytes and its place, in order and on all cores."""
    codes = np.frombuffer(data, np.uint8)

    def stretch(first: int) -> list[Found]:
        places = range(first, min(first + STRETCH_BYTES, len(codes)), PIECE_BYTES)
        return [work(at, codes[at : at + PIECE_BYTES]) for at in places]

    return chain.from_iterable(in_order(stretch, range(start, len(codes), STRETCH_BYTES)))


def _encoding_of(sample: bytes, path: Path, like: str | None) -> str:
    choices = [*_UNICODE, *([like] if like in _LEGACY else _LEGACY)]
    found = chardet.detect(sample, max_bytes=PIECE_BYTES - 1, include_encodings=choices, no_match_encoding=None)
    if (encoding := found["encoding"]) is None:
        raise CounterfoilError(f"{path} is not text. If it is, name its encoding with --encoding.")
    if not encoding.lower().startswith(("ascii", "utf")):
        logger.info(f"Reading {path.name} as {encoding}. If its letters come out wrong, pass --encoding.")
    return encoding


def _tidy(data: Data, *, is_ascii: bool) -> Data:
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
    parts = []
    try:
        with path.open("rb") as packed, gzip.open(packed) as file:
            while part := file.read(1 << 24):
                _check_size(file.tell(), path)
                if file.tell() > max(limits.FREELY_UNPACKED_BYTES, limits.MAX_COMPRESSION * packed.tell()):
                    raise CounterfoilError(
                        f"{path} unpacks to over {limits.MAX_COMPRESSION} times its size. "
                        "If that is as it should be, unpack it first."
                    )
                parts.append(part)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise CounterfoilError(f"{path} is damaged, or is not gzipped.") from error
    return b"".join(parts)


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
