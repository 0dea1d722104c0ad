"""Which of a cluster's workers are alive, going by the heartbeats that they send to their scheduler."""

import threading
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

# Dask's heartbeats come every 0.5 s in a small cluster, and up to 5 s apart in one of hundreds of workers.
_SILENT_SECONDS, _SILENT_SECONDS_FOR_EACH_WORKER = 4.0, 0.05


class Member(NamedTuple):
    """One worker's process. Dask gives a restarted worker a new folder, so it differs even at the same address."""

    address: str
    folder: str


class Roster:
    """Tells which workers are alive.

    Dask's scheduler keeps listing a frozen worker for minutes. The roster leaves it out after a few seconds of silence,
    until it is heard again.
    """

    def __init__(self) -> None:
        self._beats: dict[Member, tuple[float, float]] = {}  # the last one, by the scheduler's clock and by ours
        self._lock = threading.Lock()

    def alive(self, workers: Mapping[str, Mapping[str, Any]]) -> list[Member]:
        """`workers` is the scheduler's description of each, by address."""
        seen = {Member(address, each["local_directory"]): each["last_seen"] for address, each in workers.items()}
        patience = _SILENT_SECONDS + _SILENT_SECONDS_FOR_EACH_WORKER * len(seen)
        now, newest = time.monotonic(), max(seen.values(), default=0)
        with self._lock:
            for member, beat in seen.items():
                if member not in self._beats or self._beats[member][0] != beat:
                    self._beats[member] = beat, now - (newest - beat)
            return [member for member in seen if now - self._beats[member][1] < patience]
