"""The ops of neural networks. Importing this package registers them."""

from workbench.ops.nn import softmax  # noqa: F401
