"""A session's computation cut into groups, and the steps that each of its states gives to each group."""

import threading
from functools import cache, lru_cache
from weakref import WeakKeyDictionary

from loopscope import Schedule, Target
from loopscope.inspection.groups import Division, Graph, Group, Projector, revision, schedule_group
from loopscope.inspection.steps import Step

from .history import State
from .session import Session

_DIVISIONS_KEPT = 8


class Anatomy:
    """It holds no schedule of its own for a group: those are always read out of a state of the whole."""

    def __init__(self, session: Session) -> None:
        self.revision = revision()
        graph = Graph(session.start, session.target, session.problem.named_sizes)
        self._projector = Projector(graph)
        self.graph_on = cache(graph.on)
        self.division = lru_cache(_DIVISIONS_KEPT)(self._division)
        self.implemented = cache(self._implemented)
        self._tuned: set[tuple[Group, tuple[Step, ...]]] = set()

    def _division(self, state: State) -> Division:
        return Division(self._projector, [each.schedule for each in state.path()])

    def _implemented(self, group: Group, target: Target, implementation: str | None) -> Schedule:
        return schedule_group(self.graph_on(target), group, implementation)

    def note_tuned(self, state: State, before: State) -> None:
        """Remembers that a search chose the steps of each group that has other ones in `state` than `before`."""
        new, old = self.division(state), self.division(before)
        for group in new.groups:
            if not (old.is_apart(group) and old.schedule_of(group) is new.schedule_of(group)):
                self._tuned.add((group, new.schedule_of(group).steps))

    def is_tuned(self, group: Group, schedule: Schedule) -> bool:
        return (group, schedule.steps) in self._tuned


_known: WeakKeyDictionary[Session, Anatomy] = WeakKeyDictionary()
_making = threading.Lock()  # groups are told apart by identity, so two threads must not each make their own


def anatomy_of(session: Session) -> Anatomy:
    """It is kept until a user adds an implementation, which may change the groups."""
    with _making:
        if session not in _known or _known[session].revision != revision():
            _known[session] = Anatomy(session)
        return _known[session]
