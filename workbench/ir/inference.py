"""Checking a node against its op's definition, and working out its attrs and outputs."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from workbench.errors import InvalidArgumentError, UnimplementedError
from workbench.ir.attrs import REQUIRED, read_private
from workbench.ir.dtypes import describe_family
from workbench.ir.node import NO_ATTRS, Node, TensorSpec, spec_of
from workbench.ir.registry import OpDef, Site, lookup

EACH_ITS_OWN = "N*any"
"""The type of a list whose items may differ in dtype. Attr T then lists them."""

# Most nodes are given no attrs, so nodes of one op and dtypes can share theirs.
_plain_attrs: dict[tuple[object, ...], Mapping[str, Any]] = {}


def forget_shared_attrs() -> None:
    """For when an op is redefined."""
    _plain_attrs.clear()


def infer(
    op: OpDef,
    name: str,
    edges: tuple[str, ...],
    given: Mapping[str, Any],
    nodes: Mapping[str, Node],
) -> tuple[Mapping[str, Any], tuple[TensorSpec, ...]]:
    """The full attrs and the outputs of a node whose inputs are among `nodes`."""
    inputs = [spec_of(nodes, tensor) for tensor in edges]
    if given or op.has_list:
        attrs = _complete_attrs(op, Site(op.name, name, edges, inputs, given, nodes))
    else:
        key = (op.name, *[spec.dtype for spec in inputs])
        if (shared := _plain_attrs.get(key)) is None:
            site = Site(op.name, name, edges, inputs, {}, nodes)
            shared = _plain_attrs[key] = _complete_attrs(op, site)
        attrs = shared
    return attrs, _outputs(op, Site(op.name, name, edges, inputs, attrs, nodes))


def make_node(
    nodes: Mapping[str, Node],
    name: str,
    op: str,
    *edges: str,
    attrs: Mapping[str, Any] = NO_ATTRS,
    **fields: Any,
) -> Node:
    """A checked node, for passes. `fields` are Node's others, such as `device`."""
    attrs, outputs = infer(lookup(op), name, edges, attrs, nodes)
    return Node(name, op, edges, attrs=attrs, outputs=outputs, **fields)


def reinferred(node: Node, nodes: Mapping[str, Node]) -> Node:
    """`node`, with the shapes that follow from its inputs as they are in `nodes`."""
    inputs = [spec_of(nodes, tensor) for tensor in node.data_inputs]
    site = Site(node.op, node.name, node.data_inputs, inputs, node.attrs, nodes)
    outputs = _outputs(lookup(node.op), site)
    return node if outputs == node.outputs else node._replace(outputs=outputs)


def _outputs(op: OpDef, site: Site) -> tuple[TensorSpec, ...]:
    """A shape rule may raise Python's plain errors, as a kernel does. They get the node's name."""
    try:
        found = op.infer(site)
    except ValueError as error:
        inputs = ", ".join(map(site.describe, range(len(site.inputs))))
        site.fail(f"cannot work on {inputs}: {error}.")
    except NotImplementedError as error:
        message = f"{site.op} {site.name!r} does not support {error}."
        raise UnimplementedError(message, node=site.name) from None
    return (found,) if isinstance(found, TensorSpec) else found


def _complete_attrs(op: OpDef, site: Site) -> Mapping[str, Any]:
    attrs = _type_attrs(op, site)
    for key, value in site.attrs.items():
        if key in attrs:
            if attrs[key] != value:
                site.fail(f"was given {key}={value!r}, but its inputs make that {attrs[key]}.")
        elif key in op.attrs or key.startswith("_"):
            try:
                declared = op.attrs.get(key)
                attrs[key] = declared.read(value) if declared else read_private(key, value)
            except (TypeError, ValueError, InvalidArgumentError) as error:
                site.fail(f"cannot use its attr {key!r}: {str(error).rstrip('.')}.")
        else:
            site.fail(f"has no attr {key!r}. It has: {', '.join([*op.attrs, *attrs]) or 'none'}.")
    for key, attr in op.attrs.items():
        default = attr.default(attrs) if callable(attr.default) else attr.default
        if attrs.setdefault(key, default) is REQUIRED:
            site.fail(f"needs the attr {key!r}.")
    for key, allowed in op.types.items():
        if key in attrs and attrs[key] not in allowed:
            site.fail(
                f"does not work on {attrs[key]}: its {key} is one of {describe_family(allowed)}. "
                "Convert with .astype()."
            )
    return MappingProxyType(attrs)


def _type_attrs(op: OpDef, site: Site) -> dict[str, Any]:
    """The attrs that follow from the inputs: each type such as T, and a list's length N."""
    parameters = op.parameters(len(site.inputs))
    if len(parameters) != len(site.inputs):
        names = ", ".join(parameter.name for parameter in parameters) or "none"
        site.fail(f"was given {len(site.inputs)} inputs. It takes {len(parameters)}: {names}.")
    if op.signature.endswith(EACH_ITS_OWN):
        return {"T": tuple(spec.dtype for spec in site.inputs)}
    attrs: dict[str, Any] = {}
    first: dict[str, str] = {}
    for (_, kind), tensor, spec in zip(parameters, site.edges, site.inputs, strict=True):
        if kind not in op.types:
            if spec.dtype != kind:
                site.fail(f"needs {tensor!r} to be {kind}, not {spec.dtype}. Use .astype().")
        elif attrs.setdefault(kind, spec.dtype) != spec.dtype:
            site.fail(
                f"needs inputs of one dtype, but {first[kind]!r} is {attrs[kind]} and {tensor!r} "
                f"is {spec.dtype}. Convert one with .astype()."
            )
        first.setdefault(kind, tensor)
    if op.has_list:
        attrs["N"] = op.list_length(len(parameters))
    return attrs
