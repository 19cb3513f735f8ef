"""Everything that a user can reach, a line each. `make docs` adds the new ones to the pin.

It starts from the public modules, and follows annotations to the classes of their results.
"""

import argparse
import dataclasses
import inspect
import pkgutil
import re
import sys
import typing
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path

import workbench as wb
from workbench import cli, examples
from workbench.distributed import master, own_service
from workbench.formats.wire import workbench_pb2
from workbench.ir.attrs import REQUIRED
from workbench.ir.registry import OPS

PACKAGE = Path(wb.__file__).parent

# Public, but users get them from us, so how they are made is private.
RECORDS = {"Node", "Span", "Tensor", "Trace", "PowerIterationResult", "Step", "Training"}
RECORDS |= {"ClusteringActivity", "CompilationActivity", "OptimizationRemark"}
# Private, though a named tuple's field can have no underscore. docs/api.md names them.
INTERNAL = {"Node.made_from", "Node.obstacle", "Node.outdated", "Node.premises", "Node.record"}
INTERNAL |= {
    "Graph.store",
    "Trace.context",
    "Prediction.context",
    "Session.executor",
    "Session.kept",
    "Frame.flaw",
}
_PROTOCOL = re.compile(r"__(array_\w+|call|contains|enter|[gs]etitem|iter|len)__")


def surface():
    names = dict(_top_level_names())
    lines = [f"{path}{_call(value)}" for path, value in names.items()]
    classes = [value for value in names.values() if isinstance(value, type)]
    for value in names.values():
        classes += _classes_named_by(value) if inspect.isfunction(value) else []
    for cls in _with_their_results(classes):
        lines += _class_lines(cls)
    return {*lines, *_command_lines(), *_wire_lines(), *_op_lines(), *_other_lines()}


def _top_level_names():
    modules = ["workbench"]
    modules += [
        f"workbench.examples.{found.name}"
        for found in pkgutil.iter_modules(examples.__path__)
        if found.name != "gallery"  # the editor's own
    ]
    for module in map(import_module, modules):
        for name in module.__all__:
            yield f"{module.__name__}.{name}", getattr(module, name)
    for name, value in vars(wb.errors).items():
        if isinstance(value, type):
            yield f"workbench.errors.{name}", value
    matrices = import_module("workbench.formats.matrices")
    yield "workbench.formats.matrices.parse_matrix", matrices.parse_matrix


def _call(value):
    """The parameters, with their defaults but no annotations."""
    if not callable(value) or getattr(value, "__name__", "") in RECORDS:
        return ""
    if isinstance(value, type) and issubclass(value, BaseException):
        code = f", code {value.code}" if hasattr(value, "code") else ""
        return f" extends {value.__base__.__name__}{code}"
    function = value.__init__ if isinstance(value, type) else value
    parameters = [
        p.replace(annotation=p.empty)
        for p in inspect.signature(function).parameters.values()
        if p.name != "self"
    ]
    return str(inspect.Signature(parameters))


def _members(cls):
    """By name: a function, or the annotation of an attribute."""
    found = {}
    for base in reversed(cls.__mro__):
        if not base.__module__.startswith("workbench"):
            continue
        found |= dict.fromkeys(
            re.findall(r"\bself\.(\w+)(?=(?:, self\.\w+)* = |: )", _source(base))
        )
        for name, value in vars(base).items():
            value = value.fget if isinstance(value, property) else value
            value = value.func if isinstance(value, cached_property) else value
            found[name] = value if inspect.isfunction(value) else None
        for name, hint in inspect.get_annotations(base).items():
            if not isinstance(hint, dataclasses.InitVar):
                found[name] = _resolved(hint, base.__module__)
    return {
        name: value
        for name, value in found.items()
        if (name[0] != "_" or _PROTOCOL.fullmatch(name))
        and f"{cls.__name__}.{name}" not in INTERNAL
    }


def _source(cls):
    """Only an attribute that a method sets is not in the class itself."""
    methods = [value for value in vars(cls).values() if inspect.isfunction(value)]
    ours = [m for m in methods if m.__code__.co_filename.startswith(str(PACKAGE))]
    return "".join(map(inspect.getsource, ours))


def _class_lines(cls):
    name = cls.__name__
    for base in (str, tuple, Mapping, Sequence):
        if issubclass(cls, base) and not hasattr(cls, "_fields"):
            yield f"{name} extends {base.__name__}"
            break
    for member in _members(cls):
        value = inspect.getattr_static(cls, member, None)
        if inspect.isfunction(value):
            yield f"{name}.{member}{_call(value)}"
        else:
            settable = isinstance(value, property) and value.fset is not None
            yield f"{name}.{member}{' (settable)' * settable}"


def _with_their_results(classes):
    found, waiting = {}, list(classes)
    while waiting:
        cls = waiting.pop()
        if issubclass(cls, BaseException) or found.get(cls.__name__) is cls:
            continue
        assert cls.__name__ not in found, f"{cls} and {found[cls.__name__]} need different names"
        found[cls.__name__] = cls
        for hint in [*_members(cls).values(), *getattr(cls, "__orig_bases__", ())]:
            waiting += _classes_named_by(hint)
    return found.values()


def _classes_named_by(hint):
    """Ours in an annotation, or in that of a function's result."""
    if inspect.isfunction(hint):
        hint = _resolved(hint.__annotations__.get("return"), hint.__module__)
    inner = [cls for part in typing.get_args(hint) for cls in _classes_named_by(part)]
    is_ours = isinstance(hint, type) and hint.__module__.startswith("workbench")
    return [hint] * is_ours + inner


def _resolved(hint, module):
    def holder(): ...

    holder.__annotations__["return"] = hint
    names = _imported_for_type_checkers(module) | vars(sys.modules[module])
    return typing.get_type_hints(holder, names)["return"]


@cache
def _imported_for_type_checkers(module):
    names = {}
    source = inspect.getsource(sys.modules[module])
    for block in re.findall(r"^if TYPE_CHECKING:.*\n((?:    .*\n|\n)+)", source, re.MULTILINE):
        exec(inspect.cleandoc("\n" + block), names)
    return names


def _command_lines(parser=None, command="workbench"):
    for action in (parser or cli._parser())._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, inner in action.choices.items():
                yield f"$ {command} {name}"
                yield from _command_lines(inner, f"{command} {name}")
        elif not isinstance(action, argparse._HelpAction):
            word = action.option_strings[-1] if action.option_strings else action.dest.upper()
            has_default = action.nargs != 0 and action.default not in (None, [])
            yield f"$ {command} {word}" + f" (default {action.default})" * has_default


def _wire_lines():
    for module in (master, own_service):
        for method in re.findall(r'"([A-Z]\w+)": (?:self\.|\(wire\.)', inspect.getsource(module)):
            yield f"rpc {module.SERVICE}/{method}"
    for message in workbench_pb2.DESCRIPTOR.message_types_by_name.values():
        for field in message.fields:
            yield f"wire {message.name}.{field.name} = {field.number}"


def _op_lines():
    for op in OPS.values():
        if not op.name.startswith("_"):
            attrs = [name + "?" * (attr.default is not REQUIRED) for name, attr in op.attrs.items()]
            inputs = [part.partition(":")[0] for part in op.signature.split()]
            yield f"op {op.name}({', '.join(inputs)})" + f" with {' '.join(attrs)}" * bool(attrs)


def _other_lines():
    source = "".join(path.read_text() for path in PACKAGE.rglob("*.py"))
    yield from (f"env {name}" for name in re.findall(r'"(WORKBENCH_\w+)"', source))


if __name__ == "__main__":
    print(*sorted(surface()), sep="\n")
