"""Tuning records: a file to which each trial adds one line of JSON, and in which `auto_schedule` finds the best."""

import codecs
import hashlib
import json
import math
import os
import re
import warnings
from collections.abc import Container, Iterator, Mapping
from typing import Any, NamedTuple

from ..errors import FileError, LoopscopeError, listing
from ..files import PathLike, as_path, read_bytes
from ..ir.definition import Definition, Sizes
from ..ir.encoding import structure_of
from ..ir.printing import show
from ..runtime.targets import REMOTE, Target
from ..schedule.plan import Plan
from ..schedule.step import step_from_dict
from ..scheduling import Schedule
from .transfer import Recipe

FORMAT, FORMAT_VERSION = "loopscope.record", 1
_LARGEST_FILE = 512 << 20
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_NEXT_VALUE, _NEXT_RECORD = re.compile(r"[^\s\ufeff]"), re.compile(r'\{\s*"format"|^\{', re.MULTILINE)
_START = '{"format": "loopscope.record"'


class RecordsWarning(UserWarning):
    """Part of a records file was skipped, or does not apply."""


class Key(NamedTuple):
    """`computation` is a digest of the formulas and shapes. `machine` tells apart devices of one name."""

    computation: str
    sizes: tuple[tuple[str, int], ...]
    device: str
    machine: str

    @classmethod
    def of(cls, definition: Definition, sizes: Sizes, target: Target) -> "Key":
        named = tuple(sorted((var.name, sizes[var]) for var in definition.sizes))
        return cls(
            structure_of(definition),
            named,
            target.device.removeprefix(REMOTE),
            hashlib.sha256(target._hardware.identity.encode()).hexdigest()[:12],
        )


class Record(NamedTuple):
    """`names` are those that the steps use for the tensors. `speedup` is over the schedule whose digest is `start`."""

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

    def applied_to(self, start: Schedule) -> Schedule:
        """The steps, on a computation of the same structure, whatever its tensors are called."""
        definition = start._plan.definition
        names = dict(zip(definition.tensors, self.names, strict=True))
        if names == definition.names:
            return start._replay(map(step_from_dict, self.steps))
        theirs = Schedule._of(Plan(Definition(definition.outputs, definition.inputs, names)))
        return Recipe(theirs._replay(map(step_from_dict, self.steps))).applied_to(start, definition)


def described(definition: Definition) -> tuple[str, str]:
    """Its operators and the shapes of what it reads, for people, and to tell that a record is for another shape."""
    operators = " ".join(t.tag.operator if t.tag else "compute" for t in definition.computed if t.tag or not t.owner)
    given = (*definition.inputs, *definition.constants)
    return operators, ", ".join(f"{t.dtype}[{', '.join(map(show, t.extents))}]" for t in given)


def _encoding(content: bytes) -> str:
    """A file may have been saved again by an editor."""
    marked = next((name for mark, name in _MARKS.items() if content.startswith(mark)), None)
    return marked or {b"{\0": "utf-16-le", b"\0{": "utf-16-be"}.get(content[:2], "utf-8")


class Records:
    def __init__(self, path: PathLike, must_exist: bool = True) -> None:
        self.path = as_path(path)
        self.by_key: dict[Key, list[Record]] = {}
        content = read_bytes(self.path, _LARGEST_FILE) if must_exist or self.path.exists() else b""
        self._encoding = _encoding(content)
        try:
            text = content.decode(self._encoding)
        except UnicodeDecodeError:
            text = content.decode("cp1252" if self._encoding == "utf-8" else self._encoding, "replace")
        text, skipped = text.lstrip("\ufeff"), list[int]()
        for record in self._parsed(text, skipped):
            self.by_key.setdefault(record.key, []).append(record)
        if skipped and not self.by_key and not _START.startswith(text.strip()[: len(_START)]):
            raise FileError(f"{self.path} does not hold tuning records; name a new file, such as records.jsonl")
        if skipped:
            lines = listing((text.count("\n", 0, place) + 1 for place in skipped[:7]), 6)
            warnings.warn(f"{self.path}: skipped what is torn or damaged at line {lines}", RecordsWarning, stacklevel=4)

    def _parsed(self, text: str, skipped: list[int]) -> Iterator[Record]:
        """One value after another, however they are indented. After a fault, it goes on at the next record."""
        decoder, place = json.JSONDecoder(), 0
        while (found := _NEXT_VALUE.search(text, place)) is not None:
            try:
                entry, place = decoder.raw_decode(text, found.start())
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
        names, steps = tuple(entry["names"]), tuple(map(dict, entry["steps"]))
        return Record(
            key, operators, shapes, names, steps, status, message, seconds, speedup, start, knobs, bool(entry["winner"])
        )

    def append(self, record: Record | None) -> None:
        """One write to a file that is open for appending, so two searches can share it. None only tries the file."""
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
        newline = "\n".encode(self._encoding)
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with open(self.path, "a+b", buffering=0) as file:
                size = file.seek(0, os.SEEK_END)
                file.seek(max(size - len(newline), 0))
                torn = size > 0 and file.read(len(newline)) != newline
                content = (bytes(-size % len(newline)) + newline) * torn + line.encode(self._encoding) if line else b""
                if file.write(content) != len(content):
                    raise OSError(0, "the disk is full")
        except OSError as error:
            raise FileError(f"cannot add to {self.path}: {error.strerror}; choose another file for records=") from None

    def standing(self, key: Key) -> list[Record]:
        """Steps that were ever found wrong, or crashed, have lost the records that called them right."""
        known = self.by_key.get(key, [])
        faulty = [(each.names, each.steps) for each in known if each.status in ("wrong", "crashed")]
        return [each for each in known if each.status != "ok" or (each.names, each.steps) not in faulty]

    def best(self, key: Key, start: Schedule) -> Schedule | None:
        """The last winner. A search that was killed names none, so then it is the fastest that was found right."""
        correct = [each for each in self.standing(key) if each.status == "ok"]
        winners = [each for each in reversed(correct) if each.winner]
        alike = len({each.start for each in correct}) == 1
        correct.sort(key=lambda each: -(each.speedup or 0) if alike else each.seconds or 0)
        for record in [*winners, *correct]:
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
                elsewhere = " (another machine)" * (other.device == key.device and other.machine != key.machine)
                found.append(f"{first.shapes}{sizes} on {other.device}{elsewhere}")
        return found
