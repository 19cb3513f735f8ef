"""The ops of neural networks. Importing this package registers them."""

from workbench.ops.nn import (
    activations,
    batch_norm,
    bias,
    blocks,
    convolution,
    pooling,
    resize,
    softmax,
)  # noqa: F401
