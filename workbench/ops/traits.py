"""The traits of the built-in ops."""

from dataclasses import replace
from typing import Any

from workbench.ir.registry import OPS, Layout
from workbench.ir.shapes import Dims


def _give(names: str, **traits: Any) -> None:
    for name in names.split():
        OPS[name] = replace(OPS[name], **traits)


def _cut(layout: Layout, before: Dims, after: Dims) -> Layout:
    return layout if after[1:] == before[len(before) - len(after) + 1 :] else "gapped"


def _reshaped(layout: Layout, before: Dims, after: Dims) -> Layout | None:
    same_axes = [n for n in before if n != 1] == [n for n in after if n != 1]
    return layout if layout == "dense" or same_axes else None


def _transposed(layout: Layout, before: Dims, after: Dims) -> Layout:
    return "permuted" if layout == "dense" and sum(n != 1 for n in after) > 1 else layout


for _name, _op in OPS.items():
    _plain = (_op.fusable or _op.takes_out) and not _name.startswith("FusedBatchNorm")
    _give(_name, launches_only=_plain, broadcasts=_op.takes_out and _name != "BiasAdd")
    _give(_name, uses_scoped_buffer=_name.startswith("_Scoped"))
_DENSE = "MatMul BatchMatMul BatchMatMulV2 _FusedMatMul"
_give("Cast", broadcasts=True)
_give("ArgMax ArgMin ComplexAbs IdentityN Imag Real _Cluster", launches_only=True)
_give(f"{_DENSE} SparseTensorDenseMatMul", is_matrix_product=True, launches_only=False)
_give(f"{_DENSE} Einsum _Cluster", uses_all_cores=True)
_give("Conv2D Conv2DBackpropInput Conv2DBackpropFilter", uses_all_cores=True)
_give("VariableV2 Variable VarHandleOp", is_variable=True)
_give("_Arg _Retval _Send _Recv _Cluster", is_runtime=True)
_give("Add AddV2 Mul Equal NotEqual LogicalAnd LogicalOr", commutative=True)
_give("Shape ShapeN Size Rank ZerosLike OnesLike", ignores_values=True)
_give("Div FloorDiv FloorMod Pow RealDiv TruncateDiv", checks_integers=True)
_give("SparseTensorDenseMatMul", uploads_operands=("adjoint_a", "adjoint_b"))
_give("MirrorPad SpaceToBatchND BatchToSpaceND", view_layout=lambda x, a, b: x if a == b else None)
_give("Slice Split SplitV Unpack", view_layout=_cut)
_give("StridedSlice", view_layout=lambda x, a, b: _cut(x, a, b) if b else None)
_give("ReverseV2 Real Imag", view_layout=lambda *_: "gapped")
_give("Reshape", view_layout=_reshaped)
_give("Transpose", view_layout=_transposed)
