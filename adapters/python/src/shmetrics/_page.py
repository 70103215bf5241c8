"""Cutting and joining rendered pages, without reading their samples."""

import struct
import zlib
from collections.abc import Iterator, Set
from typing import NamedTuple

END = b"# EOF\n"  # of OpenMetrics

_SAMPLE_SUFFIXES = {"histogram": ("_bucket", "_count", "_sum"), "summary": ("_count", "_sum")}
_GZIP_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"  # with no optional field, like the helper's
_GZIP_TRAILER = struct.Struct("<II")
_CRC_POLYNOMIAL = 0xEDB88320


class Block(NamedTuple):
    """A family's lines."""

    start: int
    end: int
    name: str  # as in the text format
    sample_names: frozenset[str]


def family_name(sample_name: str) -> str:
    """Returns the name of the histogram or summary that the sample would belong to."""
    stem, _, suffix = sample_name.rpartition("_")
    return stem if suffix in ("bucket", "count", "sum") else sample_name


def _comments(page: bytes) -> Iterator[tuple[int, list[str]]]:
    """Yields each comment's place and words. A search for one byte is many times faster than one for more."""
    start = page.find(b"#")
    while start >= 0:
        end = page.index(b"\n", start)
        if start == 0 or page[start - 1] == ord("\n"):
            yield start, page[start:end].decode().split(" ", 3)
        start = page.find(b"#", end)


def _blocks(page: bytes, openmetrics: bool) -> Iterator[Block]:
    starts: list[int] = []
    families: list[tuple[str, str]] = []
    end = len(page) - len(END) if openmetrics else len(page)
    previous: list[str] = []
    for start, words in _comments(page):
        if start == end:
            break
        _, keyword, name, *rest = words
        # In OpenMetrics two families may follow one another under one name, but neither repeats a keyword.
        if not families or name != families[-1][0] or keyword in previous:
            starts.append(start)
            families.append((name, ""))
            previous = []
        previous.append(keyword)
        if keyword == "TYPE":
            families[-1] = (name, rest[0])
    for start, stop, (name, kind) in zip(starts, [*starts[1:], end], families, strict=False):
        text_name = name + "_total" if openmetrics and kind == "counter" else name
        suffixes = _SAMPLE_SUFFIXES.get(kind, ("",))
        if kind == "summary" and page.find(b'quantile="', start, stop) >= 0:
            suffixes += ("",)
        yield Block(start, stop, text_name, frozenset(text_name + s for s in suffixes))


def _only_samples(lines: bytes, names: Set[str]) -> bytes:
    prefixes = (b"#", *(name.encode() + after for name in names for after in (b"{", b" ")))
    return b"".join(line + b"\n" for line in lines.split(b"\n") if line.startswith(prefixes))


def select(page: bytes, *, openmetrics: bool, without: Set[str], only: Set[str] | None) -> bytes:
    """Drops the families that have a name in without, and the samples whose names are not in only."""
    pieces: list[bytes | memoryview] = []
    is_whole = True
    for block in _blocks(page, openmetrics):
        kept = block.sample_names if only is None else block.sample_names & only
        if not kept or block.name in without or block.sample_names & without:
            is_whole = False
        elif kept == block.sample_names:
            pieces.append(memoryview(page)[block.start : block.end])
        else:
            is_whole = False
            pieces.append(_only_samples(page[block.start : block.end], kept))
    return page if is_whole else b"".join([*pieces, END if openmetrics else b""])


def _multiply(a: int, b: int) -> int:
    """Multiplies two polynomials modulo CRC-32's. The top bit is the constant term."""
    product = 0
    for bit in reversed(range(32)):
        if a >> bit & 1:
            product ^= b
        b = b >> 1 ^ (_CRC_POLYNOMIAL if b & 1 else 0)
    return product


def _joined_crc(first: int, second: int, second_length: int) -> int:
    shift = 1 << 23  # x to the 8th, which moves a checksum by one byte
    while second_length:
        if second_length & 1:
            first = _multiply(first, shift)
        shift = _multiply(shift, shift)
        second_length >>= 1
    return first ^ second


def prepend_to_gzip(text: bytes, compressed: bytes) -> bytes:
    """Returns one gzip member, since some clients read no second one. It compresses only text."""
    compressor = zlib.compressobj(wbits=-zlib.MAX_WBITS)
    blocks = compressor.compress(text) + compressor.flush(zlib.Z_SYNC_FLUSH)  # ends on a byte, and is not final
    crc, length = _GZIP_TRAILER.unpack(compressed[-_GZIP_TRAILER.size :])
    trailer = _GZIP_TRAILER.pack(_joined_crc(zlib.crc32(text), crc, length), (len(text) + length) % 2**32)
    return b"".join([_GZIP_HEADER, blocks, memoryview(compressed)[len(_GZIP_HEADER) : -_GZIP_TRAILER.size], trailer])
