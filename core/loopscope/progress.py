"""A progress bar for work that turns out to be long."""

import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

Item = TypeVar("Item")
_PATIENCE = 1.5  # seconds before a bar appears
_COUNTED = "{l_bar}{bar}| {n_fmt}/{total_fmt} [{elapsed}<{remaining}]"


def bar(label: str, total: float | None, **options: Any) -> Any:
    from tqdm import tqdm

    return tqdm(desc=label, total=total, file=sys.stderr, leave=False, miniters=0, **options)


def is_watched() -> bool:
    """A log has no use for a bar. Work on another thread, such as the explorer's, reports in its own way."""
    shown = sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)
    return shown and threading.current_thread() is threading.main_thread()


@contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with how much is done. With no `total`, the bar shows only the time."""
    start, shown = time.monotonic(), list[Any]()

    def report(done: int) -> None:
        if not shown and done != total and time.monotonic() - start > _PATIENCE and is_watched():
            shown.append(bar(label, total, initial=done, bar_format=_COUNTED if total else "{desc}: {elapsed}"))
        for each in shown:
            each.n = done
            each.update(0)

    try:
        yield report
    finally:
        for each in shown:
            each.close()


def tracked(items: Iterable[Item], total: int, label: str) -> Iterator[Item]:
    with progress(label, total) as report:
        for done, item in enumerate(items, 1):
            yield item
            report(done)


@contextmanager
def ticking(label: str, seconds: float, began: float, status: Callable[[], str]) -> Iterator[None]:
    """A bar that fills with the time since `began`, while the caller is busy."""
    done = threading.Event()

    def tick() -> None:
        with bar(label, seconds, bar_format="{l_bar}{bar}| {n:.0f}/{total:.0f} s{postfix}") as shown:
            while not done.wait(0.5):
                shown.n = min(time.monotonic() - began, seconds)
                shown.set_postfix_str(status())

    thread = threading.Thread(target=tick, daemon=True) if is_watched() and seconds > _PATIENCE else None
    try:
        if thread:
            thread.start()
        yield
    finally:
        done.set()
        if thread:
            thread.join()
