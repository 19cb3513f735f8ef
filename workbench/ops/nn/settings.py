"""More kinds of attr: a choice among names, a float, and a list of names."""

from typing import Any

import numpy as np

from workbench.ops.attrs import REQUIRED, Attr, text


def choice(*allowed: str, default: str = REQUIRED) -> Attr:
    def read(value: Any) -> str:
        if (name := text().read(value)) not in allowed:
            raise ValueError(f"it is one of {', '.join(allowed)}, not {name!r}")
        return str(name)

    return Attr(read, default)


def data_format(*allowed: str) -> Attr:
    return choice(*allowed, default=allowed[0])


def number(default: float) -> Attr:
    """Rounded to float32, which is all that a graph file keeps."""

    def read(value: Any) -> float:
        return float(np.float32(float(value)))

    return Attr(read, read(default))


def names() -> Attr:
    return Attr(lambda values: tuple(map(text().read, values)), ())
