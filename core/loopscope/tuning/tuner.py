"""`tune`: one search for a single group, or one for each distinct group of a graph. The slowest get the most time."""

from __future__ import annotations

import math
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .. import targets
from ..accelerators.partitioning import region_problem
from ..api import Schedule
from ..auto.automatic import Graph, Source, without_steps
from ..auto.division import Division, Projector, line_of
from ..auto.fusion import Group
from ..auto.layouts import has_own_steps
from ..auto.records import Records
from ..errors import ArgumentError, BuildError, brief
from ..formats.files import PathLike
from ..language.tensor import Tensor
from ..measure.measuring import Problem, measure
from ..plan.plan import Plan
from ..progress import ticking
from ..runtime.compiler import warm_up
from ..runtime.deadline import Following
from ..targets import Target
from .search import Search, Trial
from .spaces import Template
from .stations import Here, OutOfReach, Station
from .tasks import Task, estimated_work, tasks_of

if TYPE_CHECKING:
    import pandas

    from .cluster import Cluster

_SURVEY_SHARE = 0.35  # of a graph's budget, for timing its groups as the rules have them
_FEWEST_CANDIDATES = 10  # a search with time for fewer is not worth starting
_ASSEMBLY_SECONDS = 3e-4  # for each group and stage, to put the whole together afterwards
_COLUMNS = ("task", "origin", "status", "seconds", "speedup", "steps", "knobs", "message", "elapsed")


class Row(NamedTuple):
    """A trial with its task's name, and the seconds since tuning began. `group` is None for the whole computation."""

    task: str
    group: Group | None
    trial: Trial
    elapsed: float


@dataclass
class Findings:
    """What a `Tuner` has found so far. The dicts are by group, where None stands for the whole computation."""

    rows: list[Row] = field(default_factory=list)
    searches: dict[Group | None, Search] = field(default_factory=dict)
    recorded: dict[Group | None, Schedule] = field(default_factory=dict)  # the best known before a search begins
    counts: dict[Group | None, int] = field(default_factory=lambda: {None: 1})  # how often each group occurs
    division: Division | None = None  # the start's groups, if they are searched one by one
    loss: str = ""  # why the cluster could not go on


class TuneResult:
    """What `ls.tune` found. `seconds` is how long the search took.

    `interrupted` is true if you stopped the search, or if it lost its cluster. `best` is then the best schedule known
    so far, from this search or from its records.
    """

    def __init__(self, graph: Graph, findings: Findings | None = None) -> None:
        self._graph, self._findings = graph, findings or Findings()
        self._rows = self._findings.rows
        self.interrupted, self.seconds = False, 0.0

    @property
    def rows(self) -> list[Row]:
        """The trials so far. It is a copy, so it can be read while the search goes on.

        :meta private:
        """
        return list(self._rows)

    @cached_property
    def best(self) -> Schedule:
        """The fastest schedule whose output passed the check."""
        leaders = {group: search.leader for group, search in self._findings.searches.items() if search.has_resumed}
        found = {group: leader.schedule for group, leader in leaders.items() if leader}
        return self._whole(self._findings.recorded | found)

    def _whole(self, schedules: Mapping[Group | None, Schedule]) -> Schedule:
        groups = self._findings.division or self._graph
        return schedules.get(None) or groups.assembled({group: s for group, s in schedules.items() if group})

    @property
    def speedup(self) -> float:
        """How many times as fast `best` is as the start. For a graph, it is that of all the timed groups together.

        It is NaN until the start has been timed.
        """
        before = after = 0.0
        for group, search in self._findings.searches.items():
            if search.start and (leader := search.leader):
                seconds = search.start.seconds * self._findings.counts[group]
                before, after = before + seconds, after + seconds / leader.speedup
        return before / after if after else math.nan

    @property
    def trials(self) -> pandas.DataFrame:
        """A row for each candidate. Only those whose status is "ok" have a `speedup`, and only they can win."""
        import pandas

        rows = [
            (
                task,
                t.candidate.origin,
                t.status,
                t.seconds,
                t.speedup,
                len(t.schedule.steps),
                t.candidate.knobs,
                t.message,
                at,
            )
            for task, _, t, at in self._rows
        ]
        return pandas.DataFrame(rows, columns=list(_COLUMNS)).rename_axis("trial")

    @property
    def tasks(self) -> pandas.DataFrame:
        """A row for each group that was timed, or one for the whole: its count, trials, best time and speedup."""
        import pandas

        rows = {}
        for group, search in self._findings.searches.items():
            leader = search.leader
            figures = (leader.seconds, leader.speedup) if leader else (math.nan, math.nan)
            rows[group.name if group else ", ".join(self._graph.start.plan.outputs)] = (
                self._findings.counts[group],
                len(search.trials),
                *figures,
            )
        return pandas.DataFrame(list(rows.values()), list(rows), ["count", "trials", "seconds", "speedup"]).rename_axis(
            "task"
        )

    def schedule(self, trial: int) -> Schedule:
        """The schedule of a row of `trials`. In a graph, the other groups are as they were at the start."""
        if isinstance(trial, bool) or not isinstance(trial, int | np.integer) or not 0 <= trial < len(self._rows):
            raise ArgumentError(f"there is no trial {brief(repr(trial))}; they run from 0 to {len(self._rows) - 1}")
        return self._whole({self._rows[trial].group: self._rows[trial].trial.schedule})

    def __repr__(self) -> str:
        failed = sum(row.trial.status != "ok" for row in self._rows)
        failures = f", {failed} of them failed," if failed else ""
        ending = "interrupted after" if self.interrupted else "in"
        speedup, trials = self.speedup, f"{len(self._rows)} trial{'s' * (len(self._rows) != 1)}"
        best = "nothing was timed" if math.isnan(speedup) else f"the best is {speedup:.2f}× as fast as the start"
        loss = f" ({self._findings.loss})" if self._findings.loss else ""
        return f"{trials}{failures} {ending} {self.seconds:.0f} s on {self._graph.target.device}; {best}{loss}"


class Tuner:
    """One run of `ls.tune`. Its `result` fills while `run` goes on, and `on_trial` is called after each trial.

    With `by_groups`, a graph that has steps of its own is still searched group by group, each from its own steps.
    """

    def __init__(
        self,
        source: Source | Task,
        target: str | Target | None = None,
        *,
        inputs: Sequence[Tensor] | None = None,
        executor: Any = None,
        device: str | None = None,
        records: PathLike | None = None,
        seed: int = 0,
        template: Template | None = None,
        sizes: Mapping[str, int] | None = None,
        data: Mapping[str, Any] | None = None,
        search: str = "guided",
        cancel: threading.Event | None = None,
        on_trial: Callable[[], object] = lambda: None,
        by_groups: bool = False,
    ) -> None:
        _check_options(seed, template, search, cancel, executor, device)
        warm_up()
        self._began = time.monotonic()
        if isinstance(source, Task):
            target, sizes = target or source.target, sizes or source.sizes
            source = source.schedule
        if not isinstance(source, Schedule):
            given = Schedule(source, inputs)
        else:
            given = source if inputs is None else without_steps(source, inputs).replay(source.steps)
        self._records = None if records is None else Records(records, must_exist=False)
        if self._records:
            self._records.append(None)
        self._closing, self._cluster = ExitStack(), None
        with ExitStack() as opened:
            chosen = targets.target("cpu" if target is None else target)
            chosen.require_here()
            if executor is not None:
                from .cluster import connected

                cluster: Cluster = opened.enter_context(connected(executor))
                self._cluster, chosen = cluster, cluster.target(target or "cpu", device)
            else:
                chosen.require_device()
            self._problem = Problem.with_examples(given.definition, sizes, data)
            self._graph = Graph(given, chosen, self._problem.named_sizes)
            if not self._graph.groups:
                raise ArgumentError("accelerators compute all of this, so the host has nothing to tune")
            if executor is None:
                self._check_regions()
            self._closing = opened.pop_all()
        self._start, self._by_groups = given if has_own_steps(given) else None, by_groups
        self._template, self._seed, self._guided = template, int(seed), search == "guided"
        self._stop, self._on_trial = Following(cancel), on_trial
        self._findings = Findings()
        self.result = TuneResult(self._graph, self._findings)

    def _check_regions(self) -> None:
        """Checks the accelerators' code first. Only the host's groups are tuned, so no trial would ever run it."""
        for region in self._problem.definition.regions:
            problem = region_problem(self._problem, region)
            m = measure(problem, Plan(problem.definition), (), self._graph.target, repeats=1)
            if m.status in ("wrong", "crashed"):
                raise BuildError(
                    f"the region {region.name} is {m.status}, so there is nothing to tune around: {m.message}"
                )

    def run(self, seconds: float) -> TuneResult:
        graph, result = self._graph, self.result
        if self._start:
            self._findings.recorded[None] = self._start
        try:
            with self._closing, ticking("Tuning", seconds, self._began, self._status):
                whole = self._best_recorded(graph.start)
                has_groups = not graph.is_one_group and self._template is None
                # `auto_schedule` prefers a record of the whole to those of its groups, so if there is one, tune that.
                if has_groups and self._starts_from_the_rules and whole is None:
                    self._tune_groups(seconds, graph.start)
                elif has_groups and self._start and self._by_groups and not self._starts_from_the_rules:
                    self._tune_groups(seconds, self._start)
                else:
                    recorded = self._recorded_groups(group for group, *_ in graph.distinct())
                    self._tune_whole(seconds, whole, graph.assembled(recorded) if recorded else None)
                result.interrupted = self._stop.is_set()
        except KeyboardInterrupt:
            self._stop.set()
            result.interrupted = True
        except OutOfReach as error:
            if not any(search.start for search in self._findings.searches.values()):
                raise
            result.interrupted, self._findings.loss = True, str(error)
            warnings.warn(f"The search ended early with the best so far, because {error}", RuntimeWarning, stacklevel=3)
        self.result.best  # noqa: B018  (putting a large graph together is part of the time)
        self.result.seconds = time.monotonic() - self._began
        return self.result

    @cached_property
    def _starts_from_the_rules(self) -> bool:
        return self._start is None or self._start.steps == self._graph.assembled({}).steps

    def _best_recorded(self, start: Schedule) -> Schedule | None:
        key = self._graph.key()
        return self._records.best(key, start) if self._records else None

    def _recorded_groups(self, groups: Iterable[Group]) -> dict[Group, Schedule]:
        """The records' best for each group that has records of its own, apart from those of the whole."""
        graph, found = self._graph, dict[Group, Schedule]()
        if self._records:
            whole = graph.key()
            for group in groups:
                key = graph.key(group)
                if key != whole and (known := self._records.best(key, graph.strategy(group).start)):
                    found[group] = known
        return found

    def _tune_whole(self, seconds: float, recorded: Schedule | None, from_groups: Schedule | None) -> None:
        graph = self._graph
        # Until it is timed, a schedule that the user gave cannot be called slower than the records' best.
        if (known := recorded or from_groups) and self._starts_from_the_rules:
            self._findings.recorded[None] = known
        search = self._search(None, ", ".join(graph.start.plan.outputs), graph, self._problem, self._start, from_groups)
        self._findings.recorded.setdefault(None, search.first)
        search.open(seconds)
        search.run(self._began, seconds)

    def _status(self) -> str:
        speedup, trials = self.result.speedup, f"{len(self._findings.rows)} trials"
        return trials if math.isnan(speedup) else f"{trials}, best {speedup:.2f}×"

    def _search(
        self,
        group: Group | None,
        name: str,
        graph: Graph,
        problem: Problem,
        start: Schedule | None,
        rival: Schedule | None = None,
    ) -> Search:
        def report(trial: Trial) -> None:
            self._findings.rows.append(Row(name, group, trial, time.monotonic() - self._began))
            self._on_trial()

        target = graph.target
        stations: list[Station] = self._cluster.stations(problem, target) if self._cluster else [Here(problem, target)]
        made = Search(
            graph, start, rival, self._template, stations, self._records, self._seed, self._guided, self._stop, report
        )
        # A new dict, since other threads may be reading the old one.
        self._findings.searches = self._findings.searches | {group: made}
        return made

    def _tune_groups(self, seconds: float, start: Schedule) -> None:
        """Times each group once, the largest first. The rest of the budget is shared in proportion to those times."""
        graph, weights = self._graph, dict[Search, float]()
        division = Division(Projector(graph), line_of(graph.start, start.steps))
        starts = {group: division.schedule_of(group) for group, *_ in division.distinct}
        # Until it is timed, a group with steps of its own cannot be called slower than the records' best.
        ruled = (group for group, s in starts.items() if not has_own_steps(s) or _is_by_rules(graph, group, s))
        self._findings.recorded, self._findings.division = dict(self._recorded_groups(ruled).items()), division
        end = self._began + seconds - _ASSEMBLY_SECONDS * len(graph.groups) * len(graph.start.stages)
        tasks = sorted(
            zip(tasks_of(graph, division.distinct), starts, strict=True), key=lambda each: -estimated_work(each[0])
        )
        for task, group in tasks:
            if self._stop.is_set() or (weights and time.monotonic() > self._began + _SURVEY_SHARE * seconds):
                break
            names = {group.whole.names[each] for each in group.inputs}
            given = {name: array for name, array in self._problem.given.items() if name in names}
            self._findings.counts[group] = task.count
            begun = starts[group] if has_own_steps(starts[group]) else None
            own = Graph(begun or task.schedule, graph.target, task.sizes)
            problem = Problem.of(group.definition, task.sizes, given)
            search = self._search(group, task.name, own, problem, begun)
            try:
                search.open(seconds)
            except BuildError as error:
                # A group that cannot be checked keeps the schedule that it had, and its row says why.
                if isinstance(error, OutOfReach) or (not weights and task is tasks[-1][0]):
                    raise
            if search.start:
                weights[search] = search.start.seconds * task.count
        # A group that had many trials in an earlier run has less left to gain.
        worth = {search: weight / math.sqrt(1 + len(search.trials) / 20) for search, weight in weights.items()}
        waiting = sorted(worth, key=worth.__getitem__, reverse=True)
        while waiting and not self._stop.is_set() and (left := end - time.monotonic()) > 0:
            share = partial(_share, worth, left)
            while len(waiting) > 1 and share(waiting[-1], waiting) < _FEWEST_CANDIDATES * waiting[-1].cost / 2:
                waiting.pop()
            budget = share(waiting[0], waiting)
            waiting.pop(0).run(time.monotonic(), budget)


def _is_by_rules(graph: Graph, group: Group, s: Schedule) -> bool:
    return not group.members and s.steps == graph.by_rules(group).steps


def _share(worth: Mapping[Search, float], seconds: float, search: Search, among: list[Search]) -> float:
    return seconds * worth[search] / sum(worth[each] for each in among)


def check_seconds(seconds: Any) -> None:
    if isinstance(seconds, bool) or not isinstance(seconds, int | float | np.number) or not 0 < seconds < math.inf:
        raise ArgumentError(f"seconds= must be a positive number, such as 60, not {brief(repr(seconds))}")


def _check_options(seed: Any, template: Any, search: Any, cancel: Any, executor: Any, device: Any) -> None:
    for holds, fault in (
        (isinstance(seed, int | np.integer), f"seed= must be a whole number, not {brief(repr(seed))}"),
        (template is None or callable(template), "template= takes a function (s, knobs) that returns a schedule"),
        (search in ("guided", "random"), f'search= must be "guided" or "random", not {brief(repr(search))}'),
        (cancel is None or hasattr(cancel, "is_set"), "cancel= must be a threading.Event"),
        (device is None or executor is not None, "device= picks among a cluster's; here, use ls.target(device=)"),
    ):
        if not holds:
            raise ArgumentError(fault)


def tune(
    source: Source | Task,
    target: str | Target | None = None,
    seconds: float = 60,
    *,
    inputs: Sequence[Tensor] | None = None,
    executor: Any = None,
    device: str | None = None,
    records: PathLike | None = None,
    seed: int = 0,
    template: Template | None = None,
    sizes: Mapping[str, int] | None = None,
    data: Mapping[str, Any] | None = None,
    search: str = "guided",
    cancel: threading.Event | None = None,
) -> TuneResult:
    """Searches for a faster schedule by measuring many, for about `seconds`. The default target is the CPU.

    The search starts from a schedule's own steps, or from `auto_schedule` if there are none. Every candidate's output
    is checked, and the result is never slower than the start. If you interrupt the search, or set the event `cancel`,
    it returns the best so far.

    `inputs` lists the placeholders in the order in which the kernel takes them, and may include unused ones. Without
    it, a schedule keeps its own order. `records` is a file of earlier trials, which the search resumes from and adds
    to. `template(s, knobs)` is your own function for making candidates, in place of the automatic ones.

    `executor` is a `distributed.Client` or a scheduler's address, for timing on other machines, and `device` is a part
    of the name of one of their devices. `search="random"` picks candidates at random, to show what the guided search
    gains.
    """
    check_seconds(seconds)
    options: dict[str, Any] = {
        "inputs": inputs,
        "records": records,
        "seed": seed,
        "template": template,
        "search": search,
        "cancel": cancel,
    }
    return Tuner(source, target, executor=executor, device=device, sizes=sizes, data=data, **options).run(
        float(seconds)
    )
