"""A session as a file: the definition, the tree of steps, and every timing."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import asdict
from typing import Any

from loopscope import ArgumentError, Measurement, Schedule, Target
from loopscope.inspection.files import (
    SCHEDULE_VERSION,
    Arrays,
    PathLike,
    as_path,
    blamed_on_file,
    decoded_inputs,
    read_document,
    with_batch_of_one,
    write_document,
)
from loopscope.inspection.steps import step_from_dict
from loopscope.inspection.timing import Ratio

from ..exercises.exercise import FORMAT_VERSION as EXERCISE_VERSION
from ..exercises.exercise import Exercise
from ..opening import open_computation
from .history import factors_of
from .session import Session
from .sweeps import Sweep

FORMAT_VERSION = 1
_VERSIONS = {"history": FORMAT_VERSION, "schedule": SCHEDULE_VERSION}


def _measurement(entry: Mapping[str, Any]) -> Measurement:
    samples = tuple(map(float, entry["samples"]))
    transfers = float(entry.get("transfer_seconds", 0))
    return Measurement(
        entry["status"],
        entry["message"],
        entry["device"],
        samples,
        bool(entry["disturbed"]),
        transfers,
    )


def _ratio(entry: Mapping[str, Any]) -> Ratio:
    rounds = tuple(map(float, entry["rounds"]))
    return Ratio(rounds, bool(entry["disturbed"]))


def save_session(session: Session, path: PathLike) -> None:
    arrays = Arrays()
    content = {
        "current": session.current.number,
        "states": [
            {"name": state.name, "redo": state.redo and state.redo.number}
            | ({"parent": state.parent.number, "step": state.step.to_dict()} if state.parent and state.step else {})
            for state in session.history.states
        ],
        "baseline": session.baseline_name,
        "model": session.is_model,
        "timings": [{"state": state and state.number, **asdict(m)} for state, m in session.records],
        "ratios": [
            {"state": state.number, "against": other and other.number, "device": device, **ratio._asdict()}
            for (state, other, device), ratio in session.ratios.items()
        ],
        "sweeps": [
            {
                "state": sweep.state.number,
                "factors": [[factor.place, factor.loop] for factor in sweep.factors],
                "values": sweep.values,
                "device": sweep.device,
                "results": [{"point": point, **asdict(m)} for point, m in sweep.results.items()],
            }
            for sweep in session.sweeps
        ],
        "exercise": session.exercise and session.exercise.encoded(),
        "sizes": session.problem.named_sizes,
        "data": {name: arrays.encode(array) for name, array in session.problem.given.items()},
        "definition": session.history.root.schedule.encoded(arrays)["definition"],
    }
    write_document(path, "history", FORMAT_VERSION, content, arrays)


def load_session(path: PathLike, target: Target, sizes: Any, data: Any, baseline: Callable[..., Any] | bool) -> Session:
    """Opens a saved history, schedule or exercise, or an ONNX model.

    If `sizes` or `data` are given, a history's timings no longer apply, and are left out.
    """
    if as_path(path).suffix.lower() == ".onnx":
        return _model_session(path, target, sizes, data, baseline)
    kind, content, arrays = read_document(path, _VERSIONS | {"exercise": EXERCISE_VERSION})
    as_saved = kind == "history" and sizes is None and data is None
    with blamed_on_file(path):
        schedule = Schedule.decoded({"steps": [], **content}, arrays)
        is_exercise = kind == "exercise" or (kind == "history" and content.get("exercise"))
        exercise = Exercise.decoded(content["exercise"], schedule) if is_exercise else None
        if exercise and kind == "exercise":
            return Session.of_exercise(exercise, target, data, baseline)
        if as_saved:
            sizes = content["sizes"]
            data = decoded_inputs(schedule, sizes, content["data"], arrays)
    with blamed_on_file(path) if as_saved else nullcontext():
        session = Session(schedule, target, sizes, data, baseline)
    session.exercise = exercise
    with blamed_on_file(path):
        if kind == "history":
            _restore_tree(session, content)
        if as_saved:
            _restore_timings(session, content)
    return session


def saved_schedule(path: PathLike) -> Schedule:
    """A saved schedule, or the current state of a saved history. Its other branches are not replayed."""
    kind, content, arrays = read_document(path, _VERSIONS)
    with blamed_on_file(path):
        if kind == "history":
            content["steps"], number = [], content["current"]
            while number != 0:
                state = content["states"][number]
                content["steps"].append(state["step"])
                number = state["parent"]
            content["steps"].reverse()
        return Schedule.decoded(content, arrays)


def _model_session(path: PathLike, target: Target, sizes: Any, data: Any, baseline: Any) -> Session:
    schedule = open_computation(path)
    session = Session(schedule, target, sizes if data else with_batch_of_one(schedule, sizes), data, baseline)
    session.is_model, session.name = True, as_path(path).name
    return session


def _restore_tree(session: Session, content: Mapping[str, Any]) -> None:
    history, session.is_model = session.history, bool(content.get("model"))
    for entry in content["states"][1:]:
        history.child(session.state(entry["parent"]), step_from_dict(entry["step"]))
    if len(history.states) != len(content["states"]):
        raise ArgumentError("two of its states take the same step from the same parent")
    for state, entry in zip(history.states, content["states"], strict=True):
        state.name = entry["name"]
        state.redo = next((child for child in state.children if child.number == entry["redo"]), state.redo)
    history.go(session.state(content["current"]))


def _restore_timings(session: Session, content: Mapping[str, Any]) -> None:
    replaced = callable(session.baseline)  # a baseline that is given now takes the place of the saved one
    if not replaced:
        session.baseline_name = content["baseline"]
        session.baseline = session.baseline and session.baseline_name == "NumPy"  # a function is not saved
    for entry in content["timings"]:
        if entry["state"] is not None or not replaced:
            session.record(None if entry["state"] is None else session.state(entry["state"]), _measurement(entry))
    for entry in content.get("ratios", ()):  # older files have none
        if entry["against"] is not None or not replaced:
            other = None if entry["against"] is None else session.state(entry["against"])
            session.ratios[session.state(entry["state"]), other, entry["device"]] = _ratio(entry)
    session.retakes.saved = {*((state, m.device) for state, m in session.records), *session.ratios}
    for entry in content["sweeps"]:
        state = session.state(entry["state"])
        known = {(f.place, f.loop): f for n, step in enumerate(state.schedule.steps) for f in factors_of(step, n)}
        if unknown := [each for each in entry["factors"] if tuple(each) not in known]:
            raise ArgumentError(f"a sweep varies {unknown[0]}, which is not a factor of its state")
        factors = tuple(known[place, loop] for place, loop in entry["factors"])
        values = tuple(tuple(map(int, each)) for each in entry["values"])
        sweep = Sweep(state, factors, values, entry["device"], stopped=True)
        saved = {tuple(each["point"]): _measurement(each) for each in entry["results"]}
        sweep.results = {point: saved[point] for point in sweep.points if point in saved}
        session.sweeps.append(sweep)
