"""The ops of neural networks. Importing this package registers them."""

from workbench.ops.nn import (  # noqa: F401
    activations,
    batch_norm,
    convolution,
    pooling,
    resize,
    softmax,
)
