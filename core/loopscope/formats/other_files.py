"""Files that people open in place of a saved schedule by mistake. No message may call them damaged."""

import re
from collections.abc import Iterable
from pathlib import PurePath

from ..errors import FileError
from .files import PathLike

_BY_FIRST_WORDS = {
    rb"(import|from) [\w.]+": "a Python script",
    rb"<!doctype html|<html": "an HTML page, such as the explorer's report",
    rb'"?kind"?[,;\t]"?state': "a table of timings",
    rb"def \w+\(": "a loop nest as text",
    rb"%PDF": "a PDF document",
    rb'\{\s*"cells"': "a notebook",
    rb'\{"format": "loopscope\.record"': "a file of tuning records",
}
_BY_ENDING = {
    ".py": "a Python script",
    ".ipynb": "a notebook",
    ".csv": "a table",
    ".onnx": "an ONNX model",
    **dict.fromkeys([".c", ".h", ".cu", ".cl"], "source code"),
    **dict.fromkeys([".png", ".jpg", ".jpeg"], "a picture"),
}


class WrongKindOfFile(FileError):
    """The file may be in good order, but it is not what was asked for."""


def wrong_kind(path: PathLike, what: str, wanted: Iterable[str], advice: str = "") -> WrongKindOfFile:
    advice = advice or 'to get one, choose "Saved schedule" or "Whole history" in the explorer\'s Export menu'
    return WrongKindOfFile(f"{path} is {what}, and not a saved {' or '.join(wanted)}; {advice}")


def kind_of_file(name: str, content: bytes) -> str | None:
    """What a file is that holds no saved document, if its first words or its ending tell."""
    start = content[:200].lstrip(b"\xef\xbb\xbf \t\r\n")
    by_words = (what for words, what in _BY_FIRST_WORDS.items() if re.match(words, start, re.IGNORECASE))
    return next(by_words, None) or _BY_ENDING.get(PurePath(name).suffix.lower())


def kind_of_archive(members: Iterable[str]) -> str | None:
    is_project = any(PurePath(each).name == "Makefile" for each in members)
    return "an exported project, with source code and a Makefile" if is_project else None
