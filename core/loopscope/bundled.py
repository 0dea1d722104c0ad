"""The parts of Loopscope that are loaded on first use, and that lower layers need without knowing where they live.

The top of the package says how to load each, so no import has to point upward.
"""

from collections.abc import Callable
from typing import Any

OPERATOR_LIBRARIES: list[Callable[[], object]] = []  # each registers its operators when it is called
GENERATORS: dict[str, Callable[[], Any]] = {}  # each gives the code generator of that name
