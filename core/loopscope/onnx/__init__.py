"""ONNX models as Loopscope computations. `load` gives the outputs, and `backend` is ONNX's standard interface."""

from importlib.util import find_spec

from ..errors import LoopscopeError
from ..invocation import how_to_install


class _NotInstalled(LoopscopeError, ImportError):
    pass


if find_spec("onnx") is None:
    raise _NotInstalled(f"reading ONNX needs the onnx package; {how_to_install('onnx')}")

from . import backend  # noqa: E402
from .importing import PartialModelWarning, load, supported_operators  # noqa: E402

__all__ = ["PartialModelWarning", "backend", "load", "supported_operators"]
