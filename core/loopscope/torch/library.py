"""PyTorch itself, which is optional, and slow to import."""

from importlib import import_module
from typing import Any

from ..errors import NotInstalled
from ..invocation import how_to_install


class _OnFirstUse:
    """Stands for the package `torch`, so that the manual can be built without it."""

    def __getattr__(self, name: str) -> Any:
        try:
            library = import_module("torch")
        except ImportError as error:
            raise NotInstalled(f"this needs PyTorch ({error}); {how_to_install('torch')}") from None
        return getattr(library, name)


torch = _OnFirstUse()


def from_array(array: Any) -> Any:
    """A tensor that shares the array's memory. NumPy cannot hand over a bfloat16 as such."""
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view("int16")).view(torch.bfloat16)
    return torch.from_numpy(array)
