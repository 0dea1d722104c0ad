"""What each kind of saved file must contain. docs/formats.md says what the keys mean.

This is checked before anything is made of the file, so its readers can rely on every key and type listed here. Steps,
formulas and indices have many forms, and the code that decodes them checks those.
"""

import sys
from typing import Any

from .. import limits
from .forms import ContentError, DictOf, ListOf, Omissible, OrNull, Satisfying, check_form


def _is_finite(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) <= sys.float_info.max


_NUMBER = Satisfying(_is_finite, "a number")
_POSITIVE = Satisfying(lambda value: _is_finite(value) and value > 0, "a positive number")
_ARRAY = {"base64": Omissible(str), "offset": Omissible(int)}
_BINARY = {"file": str, "bytes": object, "sha256": str}
_STEPS = ListOf(object, limits.STEPS)

_TAG = {"operator": str, "inputs": ListOf(str), "attributes": dict, "lists": Omissible(DictOf(int))}
_TENSOR = {
    "name": str,
    "dtype": str,
    "shape": list,
    "data": Omissible(_ARRAY),
    "default_of": Omissible(str),
    "not_negative": Omissible(ListOf(object, limits.STAGES)),
    "equal": Omissible(ListOf((object, object), limits.RANK)),
    "tag": Omissible(OrNull(_TAG)),
}
_FORMULA = {"axes": ListOf(str), "reduce_axes": ListOf((str, object)), "values": ListOf(object, limits.FORMULA_SIZE)}
_MATCH = {"pattern": OrNull(str), "nodes": ListOf((str, str))}
REGIONS = ListOf({"name": str, "accelerator": str, "codegen": str, "matches": ListOf(_MATCH)})
_DEFINITION = {
    "inputs": ListOf(str),
    "outputs": ListOf(str),
    "tensors": ListOf(_TENSOR, 4 * limits.STAGES),
    "regions": Omissible(REGIONS),
    "reasons": Omissible(DictOf(str)),
    "left_out": Omissible(ListOf((str, str, str))),
    "origins": Omissible(DictOf(str)),
}

_GOAL = Satisfying(lambda goal: type(goal) is list and bool(goal) and type(goal[0]) is str, "a name and its arguments")
_EXERCISE = {
    "title": str,
    "task": str,
    "hints": ListOf(str),
    "target": str,
    "sizes": OrNull(dict),
    "goals": ListOf(_GOAL),
    "start": _STEPS,
    "solution": OrNull(_STEPS),
}

_TIMING = {
    "status": str,
    "message": str,
    "device": str,
    "samples": ListOf(_POSITIVE),
    "disturbed": object,
    "transfer_seconds": Omissible(_NUMBER),
}
_RATIO = {"state": int, "against": OrNull(int), "device": str, "rounds": ListOf(_POSITIVE), "disturbed": object}
_SWEEP = {
    "state": int,
    "factors": ListOf((int, str)),
    "values": ListOf(ListOf(int)),
    "device": str,
    "results": ListOf({"point": ListOf(int), **_TIMING}),
}
_TARGET = {"kind": str, "threads": int, "arch": OrNull(str), "device": str}
_KEPT = {"time": _NUMBER, "title": str, "start": str, "values": str}
_HISTORY = {
    "definition": _DEFINITION,
    "steps": Omissible(_STEPS),
    "current": int,
    "target": Omissible(_TARGET),
    "left_at": Omissible(DictOf(int)),
    "leaps": Omissible(ListOf((int, int))),
    "hints_shown": Omissible(int),
    "kept": Omissible(_KEPT),
    "states": ListOf({"name": str, "redo": OrNull(int)}),
    "baseline": str,
    "timings": ListOf({"state": OrNull(int), **_TIMING}),
    "ratios": Omissible(ListOf(_RATIO)),
    "sweeps": ListOf(_SWEEP),
    "exercise": Omissible(OrNull(_EXERCISE)),
    "sizes": OrNull(dict),
    "data": DictOf(_ARRAY),
}

_FORMS: dict[str, dict[str, Any]] = {
    "schedule": {"steps": _STEPS, "definition": _DEFINITION, "exercise": Omissible(OrNull(_EXERCISE))},
    "exercise": {"steps": Omissible(_STEPS), "definition": _DEFINITION, "exercise": _EXERCISE},
    "history": _HISTORY,
}


def check_contents(kind: str, document: dict[str, Any]) -> None:
    """Raises ContentError unless the document has what a file of this kind must have."""
    check_form(document, {"binary": Omissible(_BINARY), **_FORMS[kind]})
    for number, tensor in enumerate(document["definition"]["tensors"]):
        if "values" in tensor:
            check_form(tensor, _FORMULA, f"definition.tensors[{number}]")
    if kind == "history":
        _check_history(document)


def _check_history(history: dict[str, Any]) -> None:
    """The parts of a history must agree with each other."""
    for number, state in enumerate(history["states"][1:], 1):
        check_form(state, {"parent": int, "step": dict}, f"states[{number}]")
        if not 0 <= state["parent"] < number:
            raise ContentError(f"the parent of state {number} must be an earlier state, not {state['parent']}")
    if not 0 <= history["current"] < len(history["states"]):
        raise ContentError(f"the current state is {history['current']}, and there is no such state")
    for name in history["data"]:
        if name not in history["definition"]["inputs"]:
            raise ContentError(f"it has data for {name!r:.80}, which is not an input")
    for timing in (*history["timings"], *(result for sweep in history["sweeps"] for result in sweep["results"])):
        if timing["status"] == "ok" and not timing["samples"]:
            raise ContentError("a timing that succeeded has no samples")
