"""Actions of the Sweep tab."""

from collections.abc import Mapping, Sequence
from typing import Any

from loopscope import ArgumentError

from ..anatomy import anatomy_of
from ..group_view import view_of
from ..history import Factor, factors_of
from ..session import Session
from ..sweeps import FactorName, Sweep
from ..workbench import Workbench
from .registry import action
from .typed import whole_number

Fields = Sequence[Mapping[str, Any]]  # for each factor its `place` and its `loop`, and perhaps the `values` typed


def _factors(session: Session, fields: Fields) -> list[Factor]:
    known = {(f.place, f.loop): f for n, step in enumerate(session.current.schedule.steps) for f in factors_of(step, n)}
    if any((each["place"], each["loop"]) not in known for each in fields):
        raise ArgumentError("the current schedule no longer has that factor; choose again")
    return [known[each["place"], each["loop"]] for each in fields]


def _remember(session: Session, factors: Sequence[Factor], fields: Fields) -> None:
    form = session.sweep_form
    form.chosen = [FactorName.of(session.current, factor) for factor in factors]
    form.typed |= {name: each["values"] for name, each in zip(form.chosen, fields, strict=True) if "values" in each}


def _in_their_group(model: Session, factors: list[Factor]) -> tuple[Session, list[Factor]]:
    """Building a whole model for each point would take minutes, so only the factors' group is timed."""
    anatomy = anatomy_of(model)
    division, steps = anatomy.division(model.current), model.current.schedule.steps
    group, *others = {division.group_at(factor.place) for factor in factors} or [None]
    if others:
        stages = " and ".join(f"`{steps[factor.place].stage}`" for factor in factors)
        raise ArgumentError(f"{stages} are in different groups, which are timed apart; sweep one and then the other")
    if group is None or anatomy.graph_on(model.target).is_one_group:
        return model, factors
    view, places = view_of(model, group), division.places(group)

    def in_view(factor: Factor) -> Factor:
        place, number = places.index(factor.place), factors_of(steps[factor.place], factor.place).index(factor)
        return factors_of(view.current.schedule.steps[place], place)[number]

    return view, list(map(in_view, factors))


@action("sweep")
def prepare_sweep(workbench: Workbench, factors: Fields) -> None:
    """Remembers what is in the form."""
    _remember(workbench.session, _factors(workbench.session, factors), factors)


@action("sweep")
def sweep(workbench: Workbench, factors: Fields) -> None:
    session = workbench.session
    chosen = _factors(session, factors)
    _remember(session, chosen, factors)
    values = tuple(tuple(sorted({*map(whole_number, each["values"].replace(",", " ").split())})) for each in factors)
    if session.is_model:
        session, chosen = _in_their_group(session, chosen)
        _remember(session, chosen, factors)
    session.sweeps.append(
        Sweep(session.current, tuple(chosen), values, session.target.device, kind=session.target.kind)
    )
    session.paused = False
    workbench.open(session)


@action("sweep")
def stop_sweep(workbench: Workbench) -> None:
    session, latest = workbench.session, workbench.session.sweeps[-1]
    keys = {(latest, point) for point in latest.points}
    latest.stopped = True
    session.retakes.asked -= keys
    if (job := workbench.stopwatch.running) and job.key in {(session, key) for key in keys}:
        job.cancel.set()


@action("sweep")
def adopt(workbench: Workbench, point: Sequence[int]) -> None:
    """Makes a point of the sweep a branch of the history."""
    session, latest = workbench.session, workbench.session.sweeps[-1]
    if session.whole and latest.kind != session.target.kind:
        raise ArgumentError(f"this sweep's steps are for {latest.kind}; choose that target again, or start a new sweep")
    steps = latest.steps_at(tuple(point))
    session.history.root.schedule.replay(steps)
    session.go(session.history.follow(session.history.root, steps))
