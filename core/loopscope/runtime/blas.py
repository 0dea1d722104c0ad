"""The threads of the BLAS, which is the library behind NumPy's matrix products. A fair baseline has the kernel's."""

import os
import platform
from contextlib import AbstractContextManager
from typing import Any

import threadpoolctl

_ACCELERATE_CHOOSES, _ONE_THREAD = 0, 1  # the values of BLAS_THREADING, in Apple's thread_api.h
_TITLES = {"openblas": "OpenBLAS", "mkl": "MKL", "blis": "BLIS", "flexiblas": "FlexiBLAS", "accelerate": "Accelerate"}


class _Accelerate(threadpoolctl.LibController):  # type: ignore[misc]
    """Apple's BLAS, which NumPy uses on macOS and threadpoolctl does not know.

    From macOS 15 on it has a switch, for the calling thread alone: one thread, or as many as it likes.
    """

    user_api, internal_api = "blas", "accelerate"
    filename_prefixes = ("accelerate",)
    check_symbols = ("BLASSetThreading",)

    def get_num_threads(self) -> int:
        return 1 if self.dynlib.BLASGetThreading() == _ONE_THREAD else max(os.cpu_count() or 2, 2)

    def set_num_threads(self, num_threads: int) -> None:
        self.dynlib.BLASSetThreading(_ONE_THREAD if num_threads == 1 else _ACCELERATE_CHOOSES)

    def get_version(self) -> str:
        return platform.mac_ver()[0]


threadpoolctl.register(_Accelerate)


def controller() -> Any:
    """threadpoolctl's handle on the libraries that are loaded now."""
    return threadpoolctl.ThreadpoolController()


def limited(threads: int) -> AbstractContextManager[Any]:
    """Enter it on the thread that calls NumPy."""
    limit: AbstractContextManager[Any] = controller().limit(limits=threads)
    return limit


def name() -> str:
    """For a report. It says so if the threads cannot be limited."""
    found = [each["internal_api"] for each in controller().select(user_api="blas").info()]
    return _TITLES.get(found[0], str(found[0])) if found else "NumPy's BLAS, with its own number of threads"
