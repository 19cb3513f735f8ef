"""Our own fields in a GraphDef: one private attr per node that needs any, holding versioned JSON.

TensorFlow and other readers pass over an attr whose name starts with "_".
"""

import json
from typing import Any

from workbench.errors import InvalidArgumentError, UnimplementedError
from workbench.formats.wire.graph_pb2 import NodeDef

MARK = "_workbench"
VERSION = 1

_FIELDS = {
    "version": int,
    "first": bool,  # this file was written with `versions` at its end
    "name": str,  # the node's real name, which TensorFlow would refuse
    "saved_as": str,  # what it was called instead; if that changed, another tool renamed it
    "initializer": str,  # the node that gives this variable its first value
    "parts": list,  # the nodes that exist only for that
    "collective": int,  # this node's rank in an all-reduce
    "helper": bool,  # added for TensorFlow's sake; whoever reads it really reads its input
    "shape": list,  # this variable's partly known shape, or a scalar placeholder's in an old file
    "validate_shape": bool,  # this Assign's own, which TensorFlow must not see as true
    "op": str,  # the node's real op, which TensorFlow lacks for this dtype
    "wide": dict,  # a helper runs this node's op in wider dtypes; these are its real type attrs
    "position": list,  # where the node is on the canvas
    "open": list,  # the ports that nothing is connected to; `input` has only the others
    "unfinished": int,  # this node is half built, and has so many outputs to connect to
    "premises": list,  # the shapes or the formula that this node was derived from
}


def read_mark(definition: NodeDef) -> dict[str, Any]:
    if MARK not in definition.attr:
        return {}
    try:
        fields = json.loads(definition.attr[MARK].s)
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict) or not isinstance(fields.get("version"), int):
        raise damaged(definition)
    if fields["version"] > VERSION:
        raise UnimplementedError(
            f"It was saved by a newer workbench, in version {fields['version']} of our fields, and "
            f"this one reads up to {VERSION}. Upgrade dataflow-workbench."
        )
    if not all(isinstance(fields[key], kind) for key, kind in _FIELDS.items() if key in fields):
        raise damaged(definition)
    return fields


def add_mark(definition: NodeDef, **fields: Any) -> None:
    merged = {"version": VERSION, **read_mark(definition), **fields}
    definition.attr[MARK].s = json.dumps(merged).encode()


def damaged(definition: NodeDef) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"The attr {MARK!r} of {definition.name!r} is damaged. Remove it, or save the graph again."
    )
