"""Repeats a call of a kernel without Python's checks, which take longer than a small kernel does.

`repeat.c` compares the arrays with those of an earlier, checked call. The tables here follow the structures there.
"""

import ctypes
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

_HEAD = object.__basicsize__
_CONTIGUOUS_AND_ALIGNED, _WRITEABLE = 0x101, 0x400  # NumPy's flags
_METH_FASTCALL = 0x80


class _Table(np.ndarray):
    """Addresses for the C code. `keeps` holds on to what they point at."""

    keeps: Any


def _table(numbers: Sequence[Any], keeps: Any = None) -> _Table:
    table = np.array(numbers, np.uintp).view(_Table)
    table.keeps = keeps
    return table


def _address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


class _Method(ctypes.Structure):
    """Python's PyMethodDef."""

    _fields_ = (("name", ctypes.c_char_p), ("code", ctypes.c_void_p), ("flags", ctypes.c_int), ("doc", ctypes.c_char_p))


@cache
def _method(host_library: str) -> _Method:
    host, python = ctypes.CDLL(host_library), ctypes.pythonapi
    functions = map(_address, (python.PyBool_FromLong, python.PyEval_SaveThread, python.PyEval_RestoreThread))
    (ctypes.c_size_t * 5).in_dll(host, "ls_python")[:] = [_HEAD, id(np.ndarray), *functions]
    return _Method(b"repeat", _address(host.ls_repeat), _METH_FASTCALL, None)


class CheckedCall(NamedTuple):
    """A call that has run. `places` says where each of the arrays that a repeat is given stands among the `buffers`."""

    buffers: Sequence[np.ndarray]
    places: Sequence[int]
    output_count: int
    sizes: Sequence[int]
    threads: int
    workspace: np.ndarray


def repeater(call: CheckedCall, entry: int, library: object, host_library: str) -> Callable[..., bool]:
    """A function of arrays, which runs the kernel and gives True if they are like the call's. It keeps no array."""
    given, first_output = [call.buffers[place] for place in call.places], len(call.buffers) - call.output_count
    shapes = [np.broadcast_to(np.empty((), each.dtype), each.shape) for each in given]
    arguments = _table(
        [
            (id(like) + _HEAD, place, like.nbytes, _CONTIGUOUS_AND_ALIGNED | _WRITEABLE * (place >= first_output))
            for like, place in zip(shapes, call.places, strict=True)
        ],
        shapes,
    )
    constants = [each for place, each in enumerate(call.buffers) if place not in call.places]
    buffers = _table([each.ctypes.data for each in call.buffers], constants)
    parts = (buffers, np.array(call.sizes, np.int64), call.workspace, arguments)
    whole = _table([entry, *(each.ctypes.data for each in parts), len(given), call.threads, 0], (parts, library))
    make = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
    function: Callable[..., bool] = make(("PyCFunction_NewEx", ctypes.pythonapi))(
        ctypes.addressof(_method(host_library)), whole, None
    )
    return function
