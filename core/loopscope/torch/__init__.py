"""PyTorch in and out. `load` turns a module into tensors, and `custom_op` turns a schedule into a PyTorch operator."""

from .loading import load
from .operators import custom_op

__all__ = ["custom_op", "load"]
