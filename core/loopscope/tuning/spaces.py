"""Where candidates come from: the knobs of the rules or of a template, and edits to the steps of any schedule."""

import math
import random
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from ..api import Schedule
from ..auto.automatic import Graph
from ..auto.fusion import Group, placement_of
from ..auto.layouts import interface_of
from ..auto.rules.knobs import Knobs
from ..auto.rules.placement import CHEAPER_THAN_MEMORY
from ..auto.strategies import Strategy
from ..errors import ScheduleError, brief
from ..ir.nest import UNROLLED, VECTORIZED
from ..steps import options
from ..steps.step import Step

Template = Callable[[Schedule, Knobs], Schedule]
_MOST_WRITTEN_OUT = 256  # vector statements in one nest; more take seconds to compile, and are never the fastest


class Candidate(NamedTuple):
    """A schedule that the tuner may try. `knobs` has the text of each knob's value; an edited schedule has none."""

    schedule: Schedule
    origin: str
    knobs: Mapping[str, str] | None = None


class _ByRules:
    """The template that is used when the user gives none.

    For each group of operators it chooses how much to inline, an implementation, and that implementation's knobs.
    """

    def __init__(self, graph: Graph) -> None:
        self._graph, self._strategies = graph, dict[tuple[Group, int], Strategy]()

    def __call__(self, start: Schedule, knobs: Knobs) -> Schedule:
        graph = self._graph
        chosen = {alike[0]: self._group(alike[0], knobs) for alike in graph.distinct()}
        return next(iter(chosen.values())) if self._is_whole() else graph.assembled(chosen)

    def _is_whole(self) -> bool:
        return self._graph.is_one_group and len(self._graph.start.outputs) == 1

    def _group(self, group: Group, knobs: Knobs) -> Schedule:
        graph, worth = self._graph, CHEAPER_THAN_MEMORY
        if sum(not stage.reducer for stage in graph.strategy(group).start.plan.stages.values()) > 1:
            worth = knobs.choice(f"{group.name}: work repeated by inlining", [worth, 0, 16, 64, 400])
        if (group, worth) not in self._strategies:
            definition = graph.start.definition if self._is_whole() else group.definition
            sizes = {var: graph.sizes[var] for var in definition.sizes}
            self._strategies[group, worth] = Strategy(definition, graph.target, sizes, worth, graph.layouts)
        strategy = self._strategies[group, worth]
        usable = {each.name: each for each, refusal in strategy.candidates if refusal is None}
        return strategy.schedule(usable[knobs.choice(f"{group.name}: implementation", usable)], knobs)


class Space:
    """Makes the candidates of one search. A method gives None if the steps of its candidate were refused."""

    def __init__(self, graph: Graph, template: Template | None, dice: random.Random) -> None:
        self._graph, self._dice, self._template = graph, dice, template or _ByRules(graph)
        self.is_closed = template is not None  # a template's author has said what may vary
        self._options: dict[str, list[str]] = {}
        # Stages that read only constants are left alone. They run at build, and other groups may share them.
        self._constant = placement_of(graph.start.plan, graph.sizes).constant

    def default(self) -> Candidate:
        return self._made({}, 0, "template" if self.is_closed else "rules")

    def _made(self, wanted: Mapping[str, str], adventure: float, origin: str) -> Candidate:
        def pick(name: str, values: Sequence[Any]) -> int:
            texts = self._options[name] = [str(each) for each in values]
            if wanted.get(name) in texts:
                return texts.index(wanted[name])
            return self._dice.randrange(len(texts)) if self._dice.random() < adventure else 0

        knobs, start = Knobs(pick), self._graph.start.replay(self._graph.interface)
        s = self._template(start, knobs)
        if not isinstance(s, Schedule) or s.definition is not start.definition:
            raise ScheduleError(
                f"a template must return the schedule that it was given, with its steps, not {brief(repr(s))}"
            )
        return Candidate(s, origin, {name: str(value) for name, value in knobs.values.items()})

    def _tried(self, make: Callable[[], Candidate]) -> Candidate | None:
        with suppress(ScheduleError):
            candidate = make()
            if set(interface_of(candidate.schedule)) != set(self._graph.interface):
                return None
            return candidate if self.written_out(candidate.schedule) <= _MOST_WRITTEN_OUT else None
        return None

    def written_out(self, s: Schedule) -> float:
        """The statements in its longest nest, which decide how long it takes to compile."""
        lanes, counts = self._graph.target.lanes(), [1.0]
        for placed in s.plan.placed.values():
            extents = [(loop.kind, loop.var.extent.range[1]) for loop in placed.chain]
            vectors = [math.ceil(n / lanes) for kind, n in extents if kind == VECTORIZED and n <= 8 * lanes]
            edges = 1 + 0.3 * len(placed.guards)
            counts.append(math.prod([*(n for kind, n in extents if kind == UNROLLED), *vectors]) * edges)
        return max(counts) / (3 if self._graph.target.has_blocks else 1)

    def alternatives(self) -> list[Candidate]:
        """The defaults of each other implementation. Random knobs would rarely show one at its best."""
        names = [name for name in self._options if name.endswith(": implementation")]
        choices = [{name: other} for name in names for other in self._options[name][1:]] if len(names) == 1 else []
        return [made for each in choices if (made := self._tried(partial(self._made, each, 0, "rules")))]

    def fresh(self) -> Candidate | None:
        return self._tried(lambda: self._made({}, self._dice.choice([0.4, 0.7, 1]), "random"))

    def mutated(self, parent: Candidate) -> Candidate | None:
        """The parent with one or two knobs changed. A knob that appears only after that change has its default."""
        wanted = dict(parent.knobs or {})
        names = [name for name in wanted if len(self._options.get(name, "??")) > 1]
        for name in self._dice.sample(names, min(len(names), self._dice.choice([1, 1, 2]))):
            wanted[name] = self._dice.choice(
                [each for each in self._options.get(name, ()) if each != wanted[name]] or [""]
            )
        return self._tried(lambda: self._made(wanted, 0, "mutation"))

    def crossed(self, first: Candidate, second: Candidate) -> Candidate | None:
        ours, theirs = first.knobs or {}, second.knobs or {}
        wanted = {**theirs, **ours} | {name: value for name, value in theirs.items() if self._dice.random() < 0.5}
        return self._tried(lambda: self._made(wanted, 0, "crossing"))

    def edited(self, parent: Candidate) -> Candidate | None:
        """The parent with a step changed, dropped or added. Later steps that no longer apply are left out."""
        steps, dice = list(parent.schedule.steps), self._dice
        changeable = [place for place, step in enumerate(steps) if step.is_tunable]
        if changeable and dice.random() < 0.45:
            place = dice.choice(changeable)
            steps[place] = steps[place].varied(dice)
        elif steps and dice.random() < 0.12:
            del steps[dice.randrange(len(steps))]
        else:
            return self._tried(lambda: Candidate(self._extended(parent.schedule), "edit"))
        return self._tried(lambda: Candidate(leniently(self._graph.start, steps), "edit"))

    def _extended(self, s: Schedule) -> Schedule:
        """The schedule with one of the steps that its menu offers, and perhaps a step that follows that one up."""
        dice, target = self._dice, self._graph.target
        stage = dice.choice([name for name in s.plan.placed if name not in self._constant])
        kinds: dict[type[Step], list[Step]] = {}
        for step in options.candidate_steps(s.plan, stage, None, target.lanes(), target.has_blocks):
            if self._constant.isdisjoint(step.named_stages()) and (target.threads > 1 or not step.needs_threads):
                kinds.setdefault(type(step), []).append(step)
        further_chances = [kind for kind in kinds for _ in range(kind.tuning_weight - 1)]
        listed = kinds[dice.choice([*kinds, *further_chances])]
        for step in dice.sample(listed, min(len(listed), 4)):
            with suppress(ScheduleError):
                after = s.apply(step)
                follow_ups = step.follow_ups(after.plan, dice)
                return after.apply(dice.choice(follow_ups)) if follow_ups else after
        raise ScheduleError("no step applies")


def leniently(start: Schedule, steps: Sequence[Step]) -> Schedule:
    """The schedule after the steps, leaving out any that is refused."""
    for step in steps:
        with suppress(ScheduleError):
            start = start.apply(step)
    return start
