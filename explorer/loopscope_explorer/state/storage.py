"""A session as a file: the definition, the tree of steps, and every timing."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import fields
from typing import Any

from loopscope import ArgumentError, FileError, Measurement, Schedule, Target
from loopscope.inspection.computations import without_steps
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
from .history import State, factors_of
from .saved_target import encoded_target, go_to_saved_target
from .session import Session
from .sweeps import Sweep

FORMAT_VERSION = 2
_VERSIONS = {"history": FORMAT_VERSION, "schedule": SCHEDULE_VERSION}


def _entry(measurement: Measurement) -> dict[str, Any]:
    """Like `asdict`, which would copy every sample."""
    return {field.name: getattr(measurement, field.name) for field in fields(measurement)}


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
    content = encoded_work(session.outermost) | encoded_problem(session.outermost, arrays)
    write_document(path, "history", FORMAT_VERSION, content, arrays)


def encoded_work(session: Session) -> dict[str, Any]:
    """The keys of a history that change as the user works."""
    return {
        "current": session.current.number,
        "target": encoded_target(session.target),
        "states": [
            {"name": state.name, "redo": state.redo and state.redo.number}
            | ({"parent": state.parent.number, "step": state.step.to_dict()} if state.parent and state.step else {})
            for state in session.history.states
        ],
        "left_at": {kind: state.number for kind, state in session.shared.left_at.items()},
        "leaps": [[later.number, earlier.number] for later, earlier in session.leapt_from.items()],
        "hints_shown": session.hints_shown,
        "baseline": session.baseline_name,
        "timings": [{"state": state and state.number, **_entry(m)} for state, m in session.records],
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
                "results": [{"point": point, **_entry(m)} for point, m in sweep.results.items()],
            }
            for sweep in session.sweeps
        ],
    }


def encoded_problem(session: Session, arrays: Arrays) -> dict[str, Any]:
    """The keys of a history that never change. They can be read without the workbench's lock."""
    return {
        "model": session.is_model,
        "exercise": session.exercise and session.exercise.encoded(),
        "sizes": session.problem.named_sizes,
        "data": {name: arrays.encode(array) for name, array in session.problem.given.items()},
        "definition": session.start.encoded(arrays)["definition"],
    }


def load_session(
    path: PathLike,
    target: Target,
    sizes: Any,
    data: Any,
    baseline: Callable[..., Any] | bool,
    at_saved_target: bool = False,
) -> Session:
    """Opens a saved history, schedule or exercise, or an ONNX model.

    If `sizes` or `data` are given, a history's timings no longer apply, and are left out.
    """
    if as_path(path).suffix.lower() == ".onnx":
        return model_session(open_computation(path, partial=True), as_path(path).name, target, sizes, data, baseline)
    kind, content, arrays = read_document(path, _VERSIONS | {"exercise": EXERCISE_VERSION})
    _require_arrays(path, content)
    as_saved = kind == "history" and sizes is None and data is None
    with blamed_on_file(path):
        schedule = Schedule.decoded({"steps": [], **content}, arrays)
        entry = content.get("exercise")
        exercise = Exercise.decoded(entry, without_steps(schedule)) if entry else None
        if exercise and kind == "exercise":
            return Session.of_exercise(exercise, target, data, baseline)
        if as_saved:
            sizes = content["sizes"]
            data = decoded_inputs(schedule, sizes, content["data"], arrays)
    if exercise and kind == "schedule":
        session = Session.of_exercise(exercise, target, data, baseline)
        session.go(session.history.follow(session.history.root, schedule.steps))
        return session
    with blamed_on_file(path) if as_saved else nullcontext():
        session = Session(schedule, target, sizes, data, baseline)
    session.exercise = exercise
    if kind == "history":
        session.is_model = bool(content.get("model"))
        if as_saved and not callable(baseline):  # a baseline that is given now takes the place of the saved one
            session.baseline_name = content["baseline"]
            session.baseline = baseline and session.baseline_name == "NumPy"  # a function is not saved
        with blamed_on_file(path):
            restore_work(session, content, with_timings=as_saved)
            if at_saved_target:
                go_to_saved_target(session, content)
    return session


def _require_arrays(path: PathLike, content: Mapping[str, Any]) -> None:
    if content.get("without_arrays"):
        raise FileError(
            f"{path} was kept without its computation's large arrays, such as weights, so it cannot be opened alone. "
            'Run the cell that made it, and click "Continue where you left off".'
        )


def saved_schedule(path: PathLike) -> Schedule:
    """A saved schedule, or the current state of a saved history. Its other branches are not replayed."""
    kind, content, arrays = read_document(path, _VERSIONS)
    _require_arrays(path, content)
    with blamed_on_file(path):
        if kind == "history":
            content["steps"], number = [], content["current"]
            while number != 0:
                state = content["states"][number]
                content["steps"].append(state["step"])
                number = state["parent"]
            content["steps"].reverse()
        return Schedule.decoded(content, arrays)


def model_session(schedule: Schedule, name: str, target: Target, sizes: Any, data: Any, baseline: Any) -> Session:
    session = Session(schedule, target, sizes if data else with_batch_of_one(schedule, sizes), data, baseline)
    session.is_model, session.name = True, name
    return session


def restore_work(session: Session, content: Mapping[str, Any], with_timings: bool) -> None:
    """Adds a saved history of the same computation to the session, and goes to its current state.

    The session keeps the states that it has, so the saved ones may get other numbers.
    """
    history, entries = session.history, content["states"]
    states = [history.root]
    for entry in entries[1:]:
        states.append(history.child(states[entry["parent"]], step_from_dict(entry["step"])))
    if len(set(states)) != len(entries):
        raise ArgumentError("two of its states take the same step from the same parent")

    def state_of(number: int) -> State:
        if not 0 <= number < len(states):
            raise ArgumentError(f"there is no state {number}; they run from 0 to {len(states) - 1}")
        return states[number]

    numbers = {state: number for number, state in enumerate(states)}
    for state, entry in zip(states, entries, strict=True):
        state.name = entry["name"] or state.name
        state.redo = next((child for child in state.children if numbers.get(child, -1) == entry["redo"]), state.redo)
    session.shared.left_at |= {kind: state_of(number) for kind, number in content.get("left_at", {}).items()}
    for later, earlier in content.get("leaps", ()):
        if earlier >= later:
            raise ArgumentError(f"a leap to state {later} must come from an earlier state, not {earlier}")
        session.leapt_from[state_of(later)], session.leapt_to[state_of(earlier)] = state_of(earlier), state_of(later)
    if session.exercise:
        shown = max(session.hints_shown, content.get("hints_shown", 0))
        session.hints_shown = min(shown, len(session.exercise.hints))
    if with_timings:
        _restore_timings(session, content, state_of)
        session.sweeps[:0] = [_sweep(entry, state_of(entry["state"])) for entry in content["sweeps"]]
    session.go(states[content["current"]])


def _restore_timings(session: Session, content: Mapping[str, Any], state_of: Callable[[int], State]) -> None:
    same_baseline = not callable(session.baseline) and session.baseline_name == content["baseline"]
    timings = [entry for entry in content["timings"] if entry["state"] is not None or same_baseline]
    for entry in timings:
        state = None if entry["state"] is None else state_of(entry["state"])
        # A timing that the session took by itself gives way, or each Continue would add a row to the table.
        is_own = (state, entry["device"]) not in session.retakes.saved
        session.record(state, _measurement(entry), replacing=is_own)
        session.retakes.saved.add((state, entry["device"]))
    for entry in content.get("ratios", ()):  # older files have none
        if entry["against"] is not None or same_baseline:
            other = None if entry["against"] is None else state_of(entry["against"])
            key = (state_of(entry["state"]), other, entry["device"])
            session.ratios[key] = _ratio(entry)
            session.retakes.saved.add(key)


def _sweep(entry: Mapping[str, Any], state: State) -> Sweep:
    known = {(f.place, f.loop): f for n, step in enumerate(state.schedule.steps) for f in factors_of(step, n)}
    if unknown := [each for each in entry["factors"] if tuple(each) not in known]:
        raise ArgumentError(f"a sweep varies {unknown[0]}, which is not a factor of its state")
    factors = tuple(known[place, loop] for place, loop in entry["factors"])
    values = tuple(tuple(map(int, each)) for each in entry["values"])
    sweep = Sweep(state, factors, values, entry["device"], stopped=True)
    saved = {tuple(each["point"]): _measurement(each) for each in entry["results"]}
    sweep.results = {point: saved[point] for point in sweep.points if point in saved}
    return sweep
