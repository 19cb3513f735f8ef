"""What real CuPy offers of the names that the stand-in has, for tests/devices/test_cupy_audit.py.

With a CuPy installed, which needs no GPU, `python -m tests.support.cupy_facts` records its version
in cupy_facts.json. Do that for the oldest and the newest supported, when the stand-in gains a name.
"""

import importlib
import inspect
import json
from pathlib import Path
from types import ModuleType, SimpleNamespace

from tests.support import strict_cupy

PATH = Path(__file__).with_suffix(".json")


def stand_in_names():
    """Dotted names, each with the stand-in's object."""
    found, pending = {}, list(strict_cupy.modules().items())
    while pending:
        name, value = pending.pop()
        found[name] = value
        if isinstance(value, ModuleType | SimpleNamespace) or value is strict_cupy.ndarray:
            pending += [(f"{name}.{k}", v) for k, v in vars(value).items() if k[0] != "_"]
    return found


def describe(name):
    """A ufunc's loops, a Python function's parameters, "" for the rest, None if it is missing."""
    first, *rest = name.split(".")
    value = importlib.import_module(first)
    for part in rest:
        if (value := getattr(value, part, None)) is None:
            return None
    if hasattr(value, "nin"):
        return " ".join(value.types)
    if inspect.isfunction(value):
        parameters = inspect.signature(value).parameters.values()
        return f"({' '.join('**' if p.kind is p.VAR_KEYWORD else p.name for p in parameters)})"
    return ""


if __name__ == "__main__":
    for module in strict_cupy.modules():
        importlib.import_module(module)
    facts = json.loads(PATH.read_text()) if PATH.exists() else {}
    version = importlib.import_module("cupy").__version__
    facts[version] = {name: describe(name) for name in stand_in_names()}
    PATH.write_text(json.dumps(facts, indent=0, sort_keys=True) + "\n")
