"""One group, opened by itself. It is a view: the history of the whole is the only place where steps are kept."""

from loopscope import ArgumentError, Schedule
from loopscope.inspection.groups import Group, named_sizes

from .anatomy import anatomy_of
from .history import State
from .session import Notice, Session

_JOINED = "a step in the whole has joined this group to another; click ↩, and open the joined group"


class GroupView(Session):
    """Its current schedule is always what the whole's current schedule does in the group.

    Every move goes through `go`, which moves the whole too, and every move of the whole comes back through
    `follow_whole`. The view's own history only remembers what was visited, with the timings of the group alone.
    """

    def __init__(self, whole: Session, group: Group) -> None:
        self._of, self._anatomy, self._group = whole, anatomy_of(whole), group
        sizes = named_sizes(self._anatomy.graph_on(whole.target), group)
        super().__init__(Schedule.of(group.definition), whole.target, sizes, None, whole.baseline is not False)
        self.whole, self.shared = whole, whole.shared
        self._alike = [group]  # those that move with it
        self._in_whole: dict[State, State] = {}  # holds for as long as nothing but this view moves the whole
        self.follow_whole()

    @property
    def is_apart(self) -> bool:
        """Whether the whole's current schedule lets the group run alone."""
        return bool(self._in_whole)

    def follow_whole(self) -> None:
        there = self._of.current
        if self._in_whole.get(self.current) is there:
            return
        division, state = self._anatomy.division(there), self.history.root
        if division.is_apart(self._group):
            state = self.history.follow(state, division.schedule_of(self._group).steps)
            self._alike, self._in_whole, self.notice = division.like(self._group), {state: there}, None
        else:
            self._in_whole, self.notice = {}, Notice(_JOINED)
        times = f", {len(self._alike)} times" if len(self._alike) > 1 else ""
        self.name = " + ".join(self._group.operators[:4]) + times
        if state is not self.current:
            super().go(state)

    def go(self, state: State) -> None:
        if not self.is_apart:
            raise ArgumentError(_JOINED)
        if state not in self._in_whole:
            wanted = [each.schedule for each in state.path()]
            line = self._anatomy.division(self._of.current).with_steps(self._alike, wanted)
            self._in_whole[state] = self._of.history.graft(line[1:])
        super().go(state)
        self._of.leap(self._in_whole[state])


def view_of(whole: Session, group: Group) -> Session:
    if group not in whole.parts:
        whole.parts[group] = GroupView(whole, group)
    return whole.parts[group]
