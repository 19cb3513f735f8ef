"""Parsing a protobuf message from a user's file, binary or text, in bounded time and memory.

A binary message with too many records is refused before the parser makes them all.
An empty record is two bytes in a file and over a hundred in memory, so the size alone is no bound.
On the wire, a record is a varint with its field's number and its type, and then its value.
"""

import warnings
from contextlib import suppress
from typing import Any

from google.protobuf import text_format

from workbench.errors import ResourceExhaustedError

MAX_RECORDS = 2_000_000
"""A node is one record. So is each of its parts, if it is large enough to be looked into."""
_LOOKED_INTO_BYTES = 4096
_VARINT, _WITH_LENGTH = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}  # by type


def check_records(content: bytes, kind: Any) -> None:
    """Refuse too many records. Damage, or another `kind` of message, is left to the parser."""
    if len(content) <= 2 * MAX_RECORDS:
        return
    count, pending = 0, [(0, len(content), kind.DESCRIPTOR)]
    with suppress(LookupError):
        while pending:
            at, end, schema = pending.pop()
            while at < end:
                if (count := count + 1) > MAX_RECORDS:
                    raise ResourceExhaustedError(
                        f"It holds more than the limit of {MAX_RECORDS:,} nodes and other "
                        "records. Unless it is damaged, split it into smaller parts."
                    )
                tag, at = _varint(content, at)
                number, wire_type = divmod(tag, 8)
                if wire_type == _VARINT:
                    _, at = _varint(content, at)
                elif wire_type == _WITH_LENGTH:
                    size, at = _varint(content, at)
                    field = size >= _LOOKED_INTO_BYTES and schema.fields_by_number.get(number)
                    if field and field.message_type:
                        pending.append((at, at + size, field.message_type))
                    at += size
                else:
                    at += _FIXED_BYTES[wire_type]


def _varint(content: bytes, at: int) -> tuple[int, int]:
    r"""The number at `at`, and where it ends. It has seven bits a byte, the lowest first.

    >>> _varint(b"\x96\x01", 0)
    (150, 2)
    """
    number = 0
    for shift in range(0, 70, 7):
        byte, at = content[at], at + 1
        number |= (byte & 127) << shift
        if byte < 128:
            break
    return number, at


def parse_text(source: str, message: Any, *, lenient: bool = False) -> Any:
    r"""Fills `message`. With `lenient`, fields that it does not declare are passed over.

    A backslash that escapes nothing, as in "C:\data", stays. The parser would warn of it.
    """
    # The parser takes quadratic time over a run of backslashes, which a tensor of 92s is.
    source = source.replace(r"\\", r"\134")
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return text_format.Parse(source, message, allow_unknown_field=lenient)
