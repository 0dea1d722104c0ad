"""Reads each group's steps out of a schedule of the whole, and writes other steps for a group back into it.

A step belongs to the group of the stage that it names. A step that reaches across groups, such as inlining one's result
into the next, *joins* them: they then count as one group, since neither can run alone as the schedule has it.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import accumulate, pairwise, takewhile

from ..api import Schedule
from ..errors import ScheduleError
from ..steps.layout import Layout
from ..steps.step import Step
from ..steps.support.fields import Renaming
from .automatic import Graph
from .fusion import Group, joined
from .layouts import has_own_steps, is_at_interface
from .transfer import Recipe, added_by, assembled, matching_names

Line = Sequence[Schedule]  # a computation with no steps, and then its schedule after each step
Move = tuple[Schedule, Schedule]  # before and after one step


def line_of(start: Schedule, steps: Iterable[Step]) -> list[Schedule]:
    return list(accumulate(steps, Schedule.apply, initial=start))


class Projector:
    """Projects the steps of a whole onto its groups. It keeps its results, so a further step costs only itself."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        # The first group that looks like each. Like groups are compared by projecting them all onto it.
        self.patterns = {group: alike[0] for alike in graph.distinct() for group in alike}
        self._starts: dict[Group, Schedule] = {}
        self._after: dict[tuple[Schedule, Step], Schedule] = {}
        self._projected: dict[tuple[Group, Group, tuple[Move, ...]], Schedule] = {}
        self._joined: dict[tuple[Group, ...], Group] = {}
        # A stage that makes a constant is in every group that reads the constant.
        self.owners: dict[str, list[Group]] = {}
        self.readers: dict[str, list[Group]] = {
            g.whole.names[t]: [] for g in graph.groups for t in (*g.inputs, *g.outputs)
        }
        for group, pattern in self.patterns.items():
            for ours, theirs in self.names(group, pattern).items():
                if ours in self.start_of(pattern).plan.stages:
                    self.owners.setdefault(theirs, []).append(group)
                elif theirs in self.readers:
                    self.readers[theirs].append(group)

    def start_of(self, group: Group) -> Schedule:
        """The group alone, with no steps."""
        if group not in self._starts:
            self._starts.setdefault(group, Schedule.of(group.definition))
        return self._starts[group]

    def names(self, group: Group, onto: Group) -> dict[str, str]:
        """For each name in `onto` alone, the name in the whole of what stands at the same place in `group`."""
        return matching_names(self.start_of(onto).plan, group.definition, self.graph.start.plan)

    def joined(self, members: tuple[Group, ...]) -> Group:
        if len(members) > 1 and members not in self._joined:
            self._joined.setdefault(members, joined(members, self.graph.groups))
        return self._joined.get(members, members[0])

    def projected(self, group: Group, onto: Group, moves: tuple[Move, ...]) -> Schedule:
        """The group's steps in the whole, applied to `onto` alone. The same steps always give the same object."""
        if (group, onto, moves) not in self._projected:
            s, names = self.start_of(onto), {theirs: ours for ours, theirs in self.names(group, onto).items()}
            for move in moves:
                s = _carried(move, s, names, self._after)
            self._projected[group, onto, moves] = s
        return self._projected[group, onto, moves]


def _carried(
    move: Move, onto: Schedule, names: dict[str, str], known: dict[tuple[Schedule, Step], Schedule]
) -> Schedule:
    """Takes the same step in another schedule, and adds the stages that it makes to `names`."""
    before, after = move
    step = after.steps[-1].renamed(Renaming(before.plan, onto.plan, names))
    result = known.get((onto, step)) or known.setdefault((onto, step), onto.apply(step))
    names.update(zip(_added(move), _added((onto, result)), strict=True))
    return result


def _added(move: Move) -> Sequence[str]:
    before, after = move
    return added_by(after.steps[-1], before.plan, after.plan)


def _repeats_a_layout(before: Schedule, after: Schedule) -> bool:
    step = after.steps[-1]
    return isinstance(step, Layout) and before.plan.arrangement(step.stage) == after.plan.arrangement(step.stage)


class Division:
    """One schedule of the whole, cut into groups that each run alone as they do in it."""

    def __init__(self, projector: Projector, line: Line) -> None:
        self._projector, self._line, self._moves = projector, line, list(pairwise(line))
        self._owners = dict(projector.owners)
        self._partners: dict[Group, tuple[Group, ...]] = {group: (group,) for group in projector.graph.groups}
        self._by_place = [self._claim(move) for move in self._moves]
        try:
            self._sort()
        except (ScheduleError, LookupError):  # a step names a tensor that its group does not read, as prefetch may
            self._join(projector.graph.groups)
            self._sort()

    def _claim(self, move: Move) -> Group | None:
        """The group of this step, which is joined with any other that the step changes."""
        after, readers = move[1], self._projector.readers
        touched = []
        for name in after.steps[-1].named_stages():
            touched += self._owners.get(name, [])
            if name in readers and (stage := after.plan.stages.get(name)) and (stage.inlined or stage.at):
                touched += readers[name]
        self._owners |= dict.fromkeys(_added(move), touched[:1])
        if len(set(touched)) > 1:
            self._join(touched)
        return touched[0] if touched else None

    def _join(self, groups: Iterable[Group]) -> None:
        inside = {each for group in groups for each in self._partners[group]}
        self._partners |= dict.fromkeys(inside, tuple(each for each in self._partners if each in inside))

    def _sort(self) -> None:
        self.groups = [self._projector.joined(members) for members in dict.fromkeys(self._partners.values())]
        alike: dict[Schedule, list[Group]] = {}
        self._places: dict[Group, list[int]] = {group: [] for group in self.groups}
        for place, owner in enumerate(self._by_place):
            step = self._moves[place][1].steps[-1]
            # A tensor's layout is a step of the groups that read it too, so that each is timed on what it is given.
            sharing = self._projector.readers.get(step.stage, []) if isinstance(step, Layout) else []
            for group in dict.fromkeys(map(self.containing, [*filter(None, [owner]), *sharing])):
                self._places[group].append(place)
        for group in self.groups:
            alike.setdefault(self._onto(group, self._projector.patterns.get(group, group)), []).append(group)
        self.distinct = list(alike.values())  # lists of groups that look alike, and have the same steps too

    def _onto(self, group: Group, onto: Group) -> Schedule:
        return self._projector.projected(group, onto, tuple(self._moves[place] for place in self.places(group)))

    def containing(self, group: Group) -> Group:
        """The group itself, or the larger one into which steps have joined it."""
        return self._projector.joined(self._partners[(group.members or (group,))[0]])

    def is_apart(self, group: Group) -> bool:
        """Whether no step joins it to anything else. The methods below take only such a group."""
        members = group.members or (group,)
        return all(other in members for each in members for other in self._partners[each])

    def places(self, group: Group) -> list[int]:
        """Where the group's steps stand among those of the whole, counted from 0."""
        inside = dict.fromkeys(map(self.containing, group.members or (group,)))
        return sorted({place for each in inside for place in self._places[each]})

    def group_at(self, place: int) -> Group | None:
        """The group of the whole's step at that place. A constant that no group reads is in none."""
        owner = self._by_place[place]
        return owner and self.containing(owner)

    def group_of(self, stage: str | None) -> Group | None:
        owners = self._owners.get(stage or "")
        return self.containing(owners[0]) if owners else None

    def schedule_of(self, group: Group) -> Schedule:
        """The group alone, with the steps that it has in the whole."""
        return self._onto(group, group)

    def like(self, group: Group) -> list[Group]:
        """The group, and then the others that look like it and have the same steps."""
        others = next((alike for alike in self.distinct if group in alike), [])
        return [group, *(each for each in others if each is not group)]

    def assembled(self, schedules: Mapping[Group, Schedule]) -> Schedule:
        """The whole, with these schedules for the first groups of `distinct`, and for those like them.

        Any other group keeps its steps, or takes those of the rules if it has none.
        """
        graph, recipes, is_changed = self._projector.graph, dict[Group, Recipe](), False
        for alike in self.distinct:
            own = self.schedule_of(alike[0])
            s = schedules.get(alike[0]) or (own if has_own_steps(own) else graph.by_rules(alike[0]))
            recipes |= dict.fromkeys(alike, Recipe(s))
            is_changed |= s.steps != own.steps
        if not is_changed:
            return self._line[-1]
        owned = zip(self._line[-1].steps, self._by_place, strict=True)
        of_no_group = (step for step, owner in owned if not owner or is_at_interface(step, graph.start.definition))
        parts = [(each.definition, recipes[each]) for each in self.groups]
        return graph.without_copies(assembled(graph.start.replay(of_no_group), parts))

    def with_steps(self, alike: Sequence[Group], wanted: Line) -> list[Schedule]:
        """The whole's line in which these groups, which have the same steps now, have those of `wanted` instead.

        `wanted` is a line of the first group alone. New steps go at the end, each for all the groups in turn. Taking a
        step out of the middle means applying all the later ones again, so the groups' other steps then move to the end
        too, where the next change is cheap.
        """
        now, steps = self.schedule_of(alike[0]).steps, wanted[-1].steps
        self._check_own(alike, steps)
        kept = next((n for n, pair in enumerate(zip(now, steps, strict=False)) if pair[0] != pair[1]), None)
        kept = min(len(now), len(steps)) if kept is None else kept
        dropped = {place for group in alike for place in self.places(group)[kept:]}
        if dropped and min(dropped) + len(dropped) < len(self._moves):
            # The layouts that it shares with its neighbours stay where they are, ahead of those groups' steps too.
            kept = len(list(takewhile(lambda step: is_at_interface(step, alike[0].definition), now[:kept])))
            dropped = {place for group in alike for place in self.places(group)[kept:]}
        line, moves = self._without(dropped), list(pairwise(wanted))
        names = [self._projector.names(group, alike[0]) for group in alike]
        for group, own in zip(alike, names, strict=True):
            for move, place in zip(moves[:kept], self.places(group), strict=False):
                own.update(zip(_added(move), _added(self._moves[place]), strict=True))
        for move in moves[kept:]:
            for own in names:
                after = _carried(move, line[-1], own, {})
                if not _repeats_a_layout(line[-1], after):  # one of these groups may read what another writes
                    line.append(after)
        return line

    def _check_own(self, alike: Sequence[Group], steps: Sequence[Step]) -> None:
        """A stage that makes a constant may be shared, and then a step on it would change other groups too."""
        for group in alike:
            names, members = self._projector.names(group, alike[0]), group.members or (group,)
            for name in (names[each] for step in steps for each in step.named_stages() if each in names):
                is_shared = any(owner not in members for owner in self._projector.owners.get(name, ()))
                if is_shared and name not in self._projector.readers:
                    raise ScheduleError(f"other groups read `{name}` too; take steps on it in the whole computation")

    def _without(self, dropped: Collection[int]) -> list[Schedule]:
        """A stage that a later step adds may get another name, once a stage that had that name is gone."""
        first = min(dropped, default=len(self._moves))
        line = list(self._line[: first + 1])
        names = {name: name for name in (*line[-1].plan.names, *line[-1].plan.definition.names.values())}
        for place in range(first, len(self._moves)):
            if place not in dropped:
                line.append(_carried(self._moves[place], line[-1], names, {}))
        return line
