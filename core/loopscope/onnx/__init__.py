"""ONNX models as Loopscope computations. `load` gives the outputs, and `backend` is ONNX's standard interface."""

from importlib.util import find_spec

from ..errors import NotInstalled
from ..invocation import how_to_install

if find_spec("onnx") is None:
    raise NotInstalled(f"reading ONNX needs the onnx package; {how_to_install('onnx')}")

from . import backend
from .importing import PartialModelWarning, load, supported_operators

__all__ = ["PartialModelWarning", "backend", "load", "supported_operators"]
