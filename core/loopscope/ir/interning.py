"""Makes equal indices and values the same Python object, so that comparing and caching them is cheap.

The technique is known as interning, or hash-consing.
"""

import threading
import zlib
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

_table: WeakValueDictionary[Any, Any] = WeakValueDictionary()
_creating = threading.RLock()


class Interned(type):
    """A metaclass. Calling the class again with the same arguments returns the object that was made before."""

    def __call__(cls, *arguments: Any) -> Any:
        key = (cls, arguments)
        found = _table.get(key)
        if found is None:
            with _creating:
                made = super().__call__(*arguments)
                made.interned_as = key
                found = _table.setdefault(key, made)
        return found


def forget(objects: Iterable[Any]) -> None:
    """Takes objects out of the table, which holds on to their arguments.

    A scan's formula refers to the scan, which holds the formula. The table would otherwise keep both for ever.
    """
    for each in objects:
        key = each.interned_as
        if _table.get(key) is each:
            del _table[key]


def text_rank(text: str) -> int:
    """Like `hash`, but the same in every process, so that no order depends on the hash seed."""
    return zlib.crc32(text.encode("utf-8", "replace"))


class _Cached:
    """`functools.cached_property` without the lock that it takes in Python 3.11; indices have many."""

    def __init__(self, compute: Callable[[Any], Any]) -> None:
        self.compute = compute

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        value = instance.__dict__[self.compute.__name__] = self.compute(instance)
        return value


if TYPE_CHECKING:
    from functools import cached_property as cached_property
else:
    cached_property = _Cached
