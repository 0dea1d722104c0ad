"""Quick results that several panels share, kept for the last few states."""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

from loopscope.inspection.analyses import StageWork, stage_work
from loopscope.inspection.code import LoopNest

from ..state.history import State
from ..state.session import Session
from ..state.workbench import Workbench

Function = TypeVar("Function", bound=Callable[..., Any])
Result = TypeVar("Result")
_KEPT, _MANY_STAGES = 8, 600


def per_session(function: Function) -> Function:
    """Like `lru_cache` for a function of a session and more, but it does not keep the session alive."""
    caches: WeakKeyDictionary[Session, dict[tuple[Any, ...], Any]] = WeakKeyDictionary()

    @wraps(function)
    def cached(session: Session, *arguments: Any) -> Any:
        cache = caches.setdefault(session, {})
        result = cache[arguments] = cache.pop(arguments) if arguments in cache else function(session, *arguments)
        if len(cache) > _KEPT:
            del cache[next(iter(cache))]
        return result

    return cast(Function, cached)


def when_ready(workbench: Workbench, draw: Callable[..., Result], *more: Hashable) -> Result:
    """What is drawn of the current state. For a large model it is made in the background, after the map."""
    session, state = workbench.session, workbench.session.current
    if not session.is_model or len(state.schedule.stages) < _MANY_STAGES:
        return draw(session, state, *more)
    return workbench.analysis((draw, state, *more), lambda _: draw(session, state, *more), large=True)


@per_session
def nest_of(session: Session, state: State) -> LoopNest:
    return state.schedule.lower()


@per_session
def work_of(session: Session, state: State) -> dict[str, StageWork]:
    return stage_work(state.schedule, session.problem.sizes, session.problem.given)
