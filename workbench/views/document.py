"""Untyped documents, for the code that does not use `documents` yet."""

from typing import Any, TypeAlias

from workbench.views.documents import VERSION, as_json, colour_of, describe_device, short_name

__all__ = ["VERSION", "as_json", "colour_of", "describe_device", "short_name"]

Document: TypeAlias = Any


def document(**fields: Any) -> Document:
    return {"version": VERSION, **fields}
