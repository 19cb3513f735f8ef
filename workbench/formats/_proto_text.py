"""Protobuf's text format."""

import warnings
from typing import Any

from google.protobuf import text_format


def parse_text(source: str, message: Any, *, lenient: bool = False) -> Any:
    r"""Fills `message`. With `lenient`, fields that it does not declare are passed over.

    A backslash that escapes nothing, as in "C:\data", stays. The parser would warn of it.
    """
    # The parser takes quadratic time over a run of backslashes, which a tensor of 92s is.
    source = source.replace(r"\\", r"\134")
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return text_format.Parse(source, message, allow_unknown_field=lenient)
