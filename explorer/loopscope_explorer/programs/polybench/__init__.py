"""The 30 kernels of PolyBench/C 4.2, each written from its formula. Each takes tensors and gives tensors."""

from collections.abc import Callable
from typing import Any

from . import products, solvers, stencils, sweeps

KERNELS: dict[str, Callable[..., Any]] = products.KERNELS | solvers.KERNELS | sweeps.KERNELS | stencils.KERNELS
