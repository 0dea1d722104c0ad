"""PyTorch in and out. `load` turns a module into tensors, and `custom_op` turns a schedule into a PyTorch operator."""

from importlib.util import find_spec

from ..errors import NotInstalled
from ..invocation import how_to_install

if find_spec("torch") is None:
    raise NotInstalled(f"loopscope.torch needs PyTorch; {how_to_install('torch')}")

from .loading import load
from .operators import custom_op

__all__ = ["custom_op", "load"]
