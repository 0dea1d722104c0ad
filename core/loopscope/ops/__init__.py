"""The operator library. An operator returns the same kind of tensor as `ls.compute`.

That tensor also remembers the call that made it, so that a schedule written for the operator can be chosen.
"""

import pkgutil
from importlib import import_module
from typing import TYPE_CHECKING

from ..language.operators import Operator

if TYPE_CHECKING:  # editors and type checkers do not run the search below, so they are given the files
    from .activations import *  # noqa: F403
    from .bits import *  # noqa: F403
    from .contractions import *  # noqa: F403
    from .convolution import *  # noqa: F403
    from .elementwise import *  # noqa: F403
    from .indexing import *  # noqa: F403
    from .layout import *  # noqa: F403
    from .normalization import *  # noqa: F403
    from .pooling import *  # noqa: F403
    from .products import *  # noqa: F403
    from .quantized import *  # noqa: F403
    from .recurrent import *  # noqa: F403
    from .reductions import *  # noqa: F403
    from .resampling import *  # noqa: F403
    from .response_norm import *  # noqa: F403
    from .running import *  # noqa: F403
    from .selection import *  # noqa: F403
    from .transcendental import *  # noqa: F403
    from .transformer import *  # noqa: F403
    from .transposed_convolution import *  # noqa: F403


def _find_operators() -> dict[str, Operator]:
    """Every operator that a file in this folder defines, by name."""
    files = pkgutil.iter_modules(__path__)  # noqa: F405
    modules = [import_module(f".{each.name}", __name__) for each in files]
    return {value.name: value for module in modules for value in vars(module).values() if isinstance(value, Operator)}


_OPERATORS = _find_operators()
globals().update(_OPERATORS)
__all__ = sorted(_OPERATORS)
