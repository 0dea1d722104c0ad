"""Tuning records: a file to which each trial adds one line of JSON, and in which `auto_schedule` finds the best."""

import hashlib
import json
import math
import os
import re
import statistics
import warnings
from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ..api import Schedule
from ..errors import FileError, LoopscopeError, listing
from ..formats.files import PathLike, as_path, read_bytes
from ..ir.printing import show
from ..language.definition import Definition, Sizes
from ..language.encoding import structure_of
from ..steps.step import step_from_dict
from ..targets import Target
from ..targets.base import REMOTE
from .transfer import Recipe

FORMAT, FORMAT_VERSION = "loopscope.record", 1
_LARGEST_FILE = 512 << 20
TRIAL_NOISE = 1.04  # one short timing cannot tell apart two speeds whose ratio is smaller
_DECODER = json.JSONDecoder()
_NEXT_VALUE, _NEXT_RECORD = re.compile(r"[^\s\ufeff]"), re.compile(r'\{\s*"format"|^\{', re.MULTILINE)
_START = '{"format": "loopscope.record"'


class RecordsWarning(UserWarning):
    """Part of a records file was skipped, or does not apply."""


class Key(NamedTuple):
    """What a record is for.

    `computation` is a hash of the formulas and shapes. `machine` tells apart devices that have the same name.
    """

    computation: str
    sizes: tuple[tuple[str, int], ...]
    device: str
    machine: str

    @classmethod
    def of(cls, definition: Definition, sizes: Sizes, target: Target, orders: Sequence[object] = ()) -> "Key":
        """`orders` are the layouts of its inputs and outputs. A schedule for other layouts would be another kernel."""
        structure = structure_of(definition)
        named = tuple(sorted((var.name, sizes[var]) for var in definition.sizes))
        return cls(
            hashlib.sha256(f"{structure}{orders}".encode()).hexdigest()[: len(structure)] if any(orders) else structure,
            named,
            target.device.removeprefix(REMOTE),
            hashlib.sha256(target.hardware.identity.encode()).hexdigest()[:12],
        )


class Record(NamedTuple):
    """One trial of a search, or its winner.

    `names` are those that the steps use for the tensors. `speedup` is over the schedule whose digest is `start`.
    `search` tells which search wrote it. A winner's `beat` says how many records of each search it was chosen from.
    """

    key: Key
    operators: str
    shapes: str
    names: tuple[str, ...]
    steps: tuple[Mapping[str, Any], ...]
    status: str
    message: str
    seconds: float | None
    speedup: float | None
    start: str
    knobs: Mapping[str, str] | None
    winner: bool
    search: str = ""
    beat: Mapping[str, int] | None = None

    @property
    def schedule_text(self) -> str:
        """Equal for two records of the same schedule."""
        return json.dumps([self.names, self.steps], sort_keys=True)

    def applied_to(self, start: Schedule) -> Schedule:
        """The steps, on a computation of the same structure, whatever its tensors are called."""
        definition = start.definition
        names = dict(zip(definition.tensors, self.names, strict=True))
        if names == definition.names:
            return start.replay(map(step_from_dict, self.steps))
        theirs = Schedule.of(Definition(definition.outputs, definition.inputs, names))
        return Recipe(theirs.replay(map(step_from_dict, self.steps))).applied_to(start, definition)


def described(definition: Definition) -> tuple[str, str]:
    """The computation's operators, and the shapes of what it reads, as text.

    People can read them in the file, and `near_misses` uses them to say that a record is for another shape.
    """
    operators = " ".join(t.tag.operator if t.tag else "compute" for t in definition.computed if t.tag or not t.owner)
    given = (*definition.inputs, *definition.constants)
    return operators, ", ".join(f"{t.dtype}[{', '.join(map(show, t.extents))}]" for t in given)


class Ranking:
    """The records of one key that were found right, in `order` from the best known down.

    A winner stands above all the records that its search chose it from, since their timings were shorter. What no
    winner has beaten, such as the trials of a search that was stopped or killed, competes with the winners by speed.
    """

    def __init__(self, known: Sequence[Record]) -> None:
        faulty = {each.schedule_text for each in known if each.status in ("wrong", "crashed")}
        written, beaten, right = Counter[str](), Counter[str](), list[tuple[Record, int]]()
        for record in known:
            if record.status == "ok" and record.schedule_text not in faulty:
                right.append((record, written[record.search]))
                if record.winner:
                    # A winner that does not say what it beat was chosen from all the lines above it.
                    for search, count in (written if record.beat is None else record.beat).items():
                        beaten[search] = max(beaten[search], count)
            written[record.search] += 1
        self._start_times = _log_times_of_starts([record for record, _ in right])

        def rank(numbered: tuple[Record, int]) -> tuple[bool, float]:
            record, number = numbered
            is_sure = record.winner or record.speedup == 1  # a start's speedup is 1 by definition
            doubt = 0 if is_sure else math.log(TRIAL_NOISE)
            return number < beaten[record.search], self._log_time(record) + doubt

        right.reverse()  # so that of two equals, the later comes first
        self.order = [record for record, _ in sorted(right, key=rank)]

    def _log_time(self, record: Record) -> float:
        return self._start_times[record.start] - math.log(record.speedup or 1)

    def speedup(self, record: Record, start: str) -> float:
        """Over the start with that digest, which need not be the record's own."""
        if start == record.start:
            return record.speedup or 1
        return math.exp(self._start_times[start] - self._log_time(record))

    def has_start(self, start: str) -> bool:
        return start in self._start_times


def _log_times_of_starts(records: Sequence[Record]) -> dict[str, float]:
    """The logarithm of each start's time, which puts the speedups of different searches on one scale.

    Seconds move with the machine's load, and speedups do not. So two starts are compared through a schedule that was
    timed against both, and by their seconds only if there is none.
    """
    by_start: dict[str, list[Record]] = {}
    for record in records:
        by_start.setdefault(record.start, []).append(record)
    starts, times = dict[str, float](), dict[str, float]()
    for start, own in by_start.items():
        gains = {each.schedule_text: math.log(each.speedup or 1) for each in own}  # the last timing of each
        if shared := [text for text in gains if text in times]:
            link = min(shared, key=lambda text: abs(gains[text]))  # the start itself, if it is among them
            starts[start] = times[link] + gains[link]
        else:
            starts[start] = statistics.median(math.log(e.seconds or 1) + math.log(e.speedup or 1) for e in own)
        times.update((text, starts[start] - gain) for text, gain in gains.items())
    return starts


def _value_at(text: str, place: int) -> tuple[Any, int]:
    """The JSON value that begins there, and where it ends.

    The decoder is shown only as many lines as it needs, because for each fault it counts all the lines before it.
    """
    length = 0
    while True:
        end = text.find("\n", place + length) + 1 or len(text)
        try:
            value, used = _DECODER.raw_decode(text[place:end])
        except json.JSONDecodeError as fault:
            if end == len(text) or place + fault.pos < end:
                raise
            length = 2 * (end - place)
        else:
            return value, place + used


class Records:
    """A records file, as it was when it was opened, with what this process has added since."""

    def __init__(self, path: PathLike, must_exist: bool = True) -> None:
        self.path = as_path(path)
        self.by_key: dict[Key, list[Record]] = {}
        content = read_bytes(self.path, _LARGEST_FILE) if must_exist or self.path.exists() else b""
        self._encoding = json.detect_encoding(content)
        try:
            text, skipped = content.decode(self._encoding), list[int]()
        except UnicodeDecodeError as error:
            raise FileError(
                f"{self.path} does not hold tuning records, or byte {error.start:,} of it is not UTF-8; "
                "save it again as UTF-8, or name a new file"
            ) from None
        for record in self._parsed(text, skipped):
            self.by_key.setdefault(record.key, []).append(record)
        if skipped and not self.by_key and not _START.startswith(text.strip()[: len(_START)]):
            raise FileError(f"{self.path} does not hold tuning records; name a new file, such as records.jsonl")
        if skipped:
            lines = listing((text.count("\n", 0, place) + 1 for place in skipped[:7]), 6)
            warnings.warn(f"{self.path}: skipped what is torn or damaged at line {lines}", RecordsWarning, stacklevel=4)

    def _parsed(self, text: str, skipped: list[int]) -> Iterator[Record]:
        """One value after another, however they are indented. After a fault, it goes on at the next record."""
        place = 0
        while (found := _NEXT_VALUE.search(text, place)) is not None:
            try:
                entry, place = _value_at(text, found.start())
                yield from map(self._record, entry if isinstance(entry, list) else [entry])
            except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
                skipped.append(found.start())
                following = _NEXT_RECORD.search(text, found.start() + 1)
                place = following.start() if following else len(text)

    def _record(self, entry: Mapping[str, Any]) -> Record:
        if entry["format"] != FORMAT or type(entry["version"]) is not int or entry["version"] < 1:
            raise ValueError
        if entry["version"] > FORMAT_VERSION:
            raise FileError(
                f"{self.path} has records of version {entry['version']}, "
                f"and this Loopscope reads up to {FORMAT_VERSION}; upgrade it"
            )
        seconds, speedup = (None if entry[name] is None else float(entry[name]) for name in ("seconds", "speedup"))
        texts = [
            entry[name]
            for name in ("computation", "device", "machine", "operators", "shapes", "status", "message", "start")
        ]
        timed = all(each is not None and 0 < each < math.inf for each in (seconds, speedup))
        if not all(isinstance(each, str) for each in (*texts, *entry["names"])) or (
            entry["status"] == "ok" and not timed
        ):
            raise ValueError
        computation, device, machine, operators, shapes, status, message, start = texts
        key = Key(computation, tuple(sorted((name, int(n)) for name, n in entry["sizes"].items())), device, machine)
        knobs = None if entry["knobs"] is None else {name: str(value) for name, value in entry["knobs"].items()}
        names, steps = tuple(entry["names"]), tuple({**step} for step in entry["steps"])
        beat = None if entry.get("beat") is None else {search: int(n) for search, n in entry["beat"].items()}
        origin = bool(entry["winner"]), str(entry.get("search", "")), beat
        return Record(key, operators, shapes, names, steps, status, message, seconds, speedup, start, knobs, *origin)

    def append(self, record: Record | None) -> None:
        """Adds a line in a single write, so that two searches can share the file.

        With None it adds nothing, and only checks that the file can be written.
        """
        line = ""
        if record is not None:
            key, rest = record.key, {name: value for name, value in record._asdict().items() if name != "key"}
            line = (
                json.dumps(
                    {"format": FORMAT, "version": FORMAT_VERSION, **key._asdict(), "sizes": dict(key.sizes), **rest}
                )
                + "\n"
            )
            self.by_key.setdefault(key, []).append(record)
        mark = "".encode(self._encoding)  # a byte-order mark belongs only at the start of the file
        newline, added = (text.encode(self._encoding).removeprefix(mark) for text in ("\n", line))
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with open(self.path, "a+b", buffering=0) as file:
                file.seek(0)
                if file.read(len(mark)) != mark:
                    raise FileError(f"cannot add to {self.path} in the encoding that it has; save it again as UTF-8")
                size = file.seek(0, os.SEEK_END)
                file.seek(max(size - len(newline), 0))
                torn = size > 0 and file.read(len(newline)) != newline
                ending = bytes(-size % len(newline)) + newline if torn else b""  # for a line that was cut short
                content = ending + added if line else b""
                if file.write(content) != len(content):
                    raise OSError(0, "the disk is full")
        except OSError as error:
            raise FileError(f"cannot add to {self.path}: {error.strerror}; choose another file for records=") from None

    def counts(self, key: Key) -> dict[str, int]:
        """How many records of each search are known, for a winner's `beat`."""
        return dict(Counter(each.search for each in self.by_key.get(key, [])))

    def ranking(self, key: Key) -> Ranking:
        return Ranking(self.by_key.get(key, []))

    def best(self, key: Key, start: Schedule) -> Schedule | None:
        """The best known schedule that applies."""
        for record in self.ranking(key).order:
            try:
                return record.applied_to(start)
            except (LoopscopeError, ValueError) as error:
                warnings.warn(
                    f"{self.path}: skipped a record that does not apply: {error}", RecordsWarning, stacklevel=4
                )
        return None

    def near_misses(self, key: Key, definition: Definition, in_use: Container[Key] = ()) -> list[str]:
        """What the records of the same operators are for, where that is another shape or device."""
        operators, found = described(definition)[0], list[str]()
        for other, (first, *_) in self.by_key.items():
            if (
                other != key
                and other not in in_use
                and (other.computation == key.computation or first.operators == operators)
            ):
                sizes = "".join(f", {name} = {value}" for name, value in other.sizes)
                is_namesake = other.device == key.device and other.machine != key.machine
                elsewhere = " (another machine)" if is_namesake else ""
                found.append(f"{first.shapes}{sizes} on {other.device}{elsewhere}")
        return found
