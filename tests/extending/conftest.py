import numpy as np
import pytest

import workbench as wb
from workbench.api.custom_ops import CustomOp
from workbench.ir.registry import OPS
from workbench.passes import custom_rules


@pytest.fixture(autouse=True)
def _nothing_stays_registered():
    yield
    for name in [name for name, op in OPS.items() if op.is_custom]:
        CustomOp(name, print).remove()
    for rule in [*custom_rules._registered.values()]:
        rule.remove()


@pytest.fixture
def softclip():
    @wb.register_op(
        "Softclip",
        gradient=lambda dy, x, limit: dy * (1 - np.tanh(x / limit) ** 2),
        flops=3,
        fusable=True,
    )
    def softclip(x, *, limit=1.0):
        """x, squeezed to within a limit."""
        return limit * np.tanh(x / limit)

    return softclip
