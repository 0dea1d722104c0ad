"""The tuner's search for one computation.

It varies the fastest schedules found so far, and times each new candidate. The best few then meet in a final, a race
in which they are timed in turns. Last, the steps that make no difference are dropped from the winner.

A candidate is timed alternately with a known schedule, the pacemaker, and is ranked by the ratio of the two times.
Load on the machine slows both alike, and so cancels out.
"""

import hashlib
import math
import random
import secrets
import statistics
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from ..api import Schedule
from ..auto.automatic import Graph
from ..auto.layouts import is_at_interface
from ..auto.records import TRIAL_NOISE, Record, Records, described
from ..errors import BuildError, LoopscopeError
from ..measure.races import ratio
from ..steps.step import Step
from .cost_model import CostModel, features, load_library
from .spaces import Candidate, Space, Template, leniently
from .stations import Outcome, OutOfReach, Station

_FOR_FINALS, _FOR_PRUNING, _SPARE = 0.1, 0.08, 0.01  # shares of the budget, at most
_FINAL_ROUNDS = 40
_LONGEST_TIE_BREAK = 5  # seconds; a space that is used up should not wait out a long budget
_BATCH_FOR_EACH_COMPILER, _PROPOSED_FOR_EACH_TRIED = 4, 2.5
_FEWEST_TO_LEARN_FROM, _PARENTS, _FINALISTS, _MOST_RESUMED = 8, 6, 5, 150
_TRIAL_SECONDS, _FIRST_GUESS = 0.02, 0.5  # the guess is the seconds that compiling and timing a candidate take
_CONFIRMING_SECONDS = 0.06
_PRICE_OF_LENGTH = 0.001  # of the best speed, for each statement: long code takes the time of several trials
_NOISE = 1.015  # a final cannot tell apart two speeds whose ratio is smaller
_REJOINING_SECONDS = 5  # how long to wait for a worker to come back, when none is left
_ATTEMPTS = 3  # at a timing that the search cannot do without, if its worker is lost each time


@dataclass(eq=False)
class Trial:
    """A candidate that was tried, and how it did.

    `speedup` is how many times faster than the start it is. Only a trial whose status is "ok" has one.
    """

    candidate: Candidate
    status: str
    message: str
    seconds: float = math.nan
    speedup: float = math.nan
    code: str = ""
    is_new: bool = True
    has_won: bool = False  # whether it won the final of an earlier search

    @property
    def schedule(self) -> Schedule:
        return self.candidate.schedule


def _gain(pacemaker: Outcome, candidate: Outcome) -> float:
    """How many times faster than the pacemaker the candidate is.

    An interruption only ever adds time, and could hit all of a few rounds. So the ratio of the two shortest times is
    used when there are few rounds, and otherwise limits the ratio that the rounds give.
    """
    by_rounds, at_best = ratio(pacemaker.samples, candidate.samples), min(pacemaker.samples) / min(candidate.samples)
    return at_best if len(candidate.samples) < 5 else min(by_rounds, at_best * TRIAL_NOISE)


def _is_void(outcomes: Sequence[Outcome]) -> bool:
    return any(each.status in ("cancelled", "lost") for each in outcomes)


class Search:
    """One search. `open` times the schedules that it starts from, and `run` spends the rest of the budget."""

    def __init__(
        self,
        graph: Graph,
        start: Schedule | None,
        rival: Schedule | None,
        template: Template | None,
        stations: Sequence[Station],
        records: Records | None,
        seed: int,
        guided: bool,
        stop: threading.Event,
        report: Callable[[Trial], None],
    ) -> None:
        """It starts from the template's or the rules' defaults, unless it is given a `start`.

        `rival` is a further schedule to time at the outset.
        """
        self._graph, self._stations, self._records, self._stop, self._report = graph, stations, records, stop, report
        self._dice, self._seed, self._guided = random.Random(seed), seed, guided
        self._space = Space(graph, template, self._dice)
        self._given = [Candidate(graph.start.replay(start.steps), "start")] if start else []
        self._openings = [*self._given, self._space.default(), *([Candidate(rival, "records")] if rival else [])]
        self._name = secrets.token_hex(4)
        self._alternatives = self._space.alternatives() if guided else []
        self._key = graph.key()
        self.trials: list[Trial] = []
        self.winner: Trial | None = None
        self.cost = 0.0  # the seconds that one more candidate takes
        self._seen: set[tuple[Step, ...]] = set()
        self._features: dict[tuple[Step, ...], list[float]] = {}
        self._pacemaker: Trial | None = None
        self._incumbent: Trial | None = None  # the best that the records knew of
        self._former_winners: list[Trial] = []
        self.has_resumed = False
        self._turn = threading.Lock()

    @property
    def start(self) -> Trial | None:
        """What speedups are measured against: the first opening that proved right."""
        return next((each for each in self.trials if each.is_new and each.status == "ok"), None)

    @property
    def first(self) -> Schedule:
        """The schedule that the search begins with, whether or not it has been timed."""
        return self._openings[0].schedule

    def ranked(self) -> list[Trial]:
        """The correct trials, fastest first. Of several that compile to the same code, only the first is listed."""
        ordered = sorted((each for each in self.trials if each.status == "ok"), key=lambda each: -each.speedup)
        firsts: dict[object, Trial] = {}
        for trial in ordered:
            firsts.setdefault(trial.code or trial.schedule.steps, trial)
        return list(firsts.values())

    @property
    def leader(self) -> Trial | None:
        """The winner, or else what is best so far. A single short timing must lead by more than its noise."""
        if self.winner or (start := self.start) is None:
            return self.winner
        known = [start, *([self._incumbent] if self._incumbent else []), *(e for e in self.trials if e.is_new)]
        return max(
            (each for each in known if each.status == "ok"),
            key=lambda each: each.speedup / (1 if each is start or each.has_won else TRIAL_NOISE),
        )

    def open(self, seconds: float) -> None:
        """Times the starting points, and takes up what the records know."""
        began = time.monotonic()
        loading = load_library() if self._guided else None
        waiting = openings = list({each.schedule.steps: each for each in self._openings}.values())
        for _ in range(_ATTEMPTS):
            self._try_on(self._alive()[0], waiting, began + max(seconds, 60), patience=max(seconds, 10))
            if not (self.trials and self.trials[-1].status == "lost") or self._stop.is_set():
                break
            done = {each.schedule.steps for each in self.trials if each.status != "lost"}
            waiting = [each for each in openings if each.schedule.steps not in done]
        self.cost = min(
            (time.monotonic() - began) / len(openings), _FIRST_GUESS + 8 * (self.start.seconds if self.start else 0)
        )
        if loading:
            loading.join()  # before anything is timed for a ranking
        if self._stop.is_set() and self.start is None:
            return
        if not self.trials:
            raise BuildError("the first schedule was not compiled within the budget; raise seconds=")
        if self.start is None:
            first = self.trials[0]
            raise BuildError(
                f"there is nothing to tune from, since the first schedule is {first.status}: {first.message}"
            )
        self._resume()

    def _resume(self) -> None:
        """Takes up the records' best, their other winners, their fastest trials and their latest failures."""
        if self._records:
            ranking, start = self._records.ranking(self._key), self._start_digest
            right = ranking.order if ranking.has_start(start) else []
            winners = [each for each in right if each.winner][:2]
            latest = self._records.by_key[self._key][-_MOST_RESUMED:]
            failed = [each for each in latest if each.status not in ("ok", "lost", "cancelled")]
            taken = {each.schedule.steps: each for each in self.trials}
            for record in [*right[:1], *winners, *right[1:_MOST_RESUMED], *failed]:
                if self._incumbent and self._stop.is_set():
                    break
                with suppress(LoopscopeError, ValueError, OverflowError):
                    s = record.applied_to(self._graph.start)
                    if (trial := taken.get(s.steps)) is None:
                        candidate = Candidate(s, "records", record.knobs)
                        trial = Trial(candidate, record.status, record.message, is_new=False)
                        if record.status == "ok" and record.seconds:
                            trial.seconds, trial.speedup = record.seconds, ranking.speedup(record, start)
                        taken[s.steps] = trial
                        self._seen.add(s.steps)
                        self.trials.append(trial)
                        self._report(trial)
                    if trial.status == "ok":
                        self._incumbent = self._incumbent or trial
                        if any(record is each for each in winners):
                            trial.has_won = True
                            self._former_winners.append(trial)
        self.has_resumed = True

    def run(self, began: float, seconds: float) -> None:
        """The phases share out what is left of a budget that started at `began`."""
        left = began + seconds - time.monotonic()
        end = began + seconds - left * _SPARE
        while not self._stop.is_set():
            started, race = time.monotonic(), self._race_seconds(left)
            searching = end - 1.5 * race - left * _FOR_PRUNING
            room = min(
                int((searching - started) / self.cost + 0.5),
                _BATCH_FOR_EACH_COMPILER * sum(s.width for s in self._alive()),
            )
            if room < 1 or not (batch := self._proposals(room, searching)):
                break
            self._try(batch, searching + left * _FOR_PRUNING / 2)
            self.cost = (self.cost + (time.monotonic() - started) / len(batch)) / 2
        if self._stop.is_set() or (start := self.start) is None:
            return
        race = self._race_seconds(left)
        favourites = [each for each in (self.leader, self._incumbent) if each]
        finalists = list(dict.fromkeys([start, *self._former_winners, *self.ranked()[:_FINALISTS], *favourites]))
        if (winner := self._final(finalists, min(race, end - time.monotonic()))) is None:
            return
        self.winner = winner
        try:
            shorter = self._pruned(winner, end - race / 2) if winner is not start else []
            # With nothing to drop, the time that is left goes to telling the closest finalists apart.
            close = sorted((each for each in finalists if each.status == "ok"), key=lambda each: -each.speedup)[:2]
            last = list(dict.fromkeys([start, *shorter, winner, *(() if shorter else close)]))
            rest = min(end - time.monotonic(), race + min(left * _FOR_PRUNING, _LONGEST_TIE_BREAK))
            if rest > 0 or shorter:
                self.winner = self._final(last, rest) or winner
        finally:  # the first final's verdict holds, however the search ends
            if self.winner.status != "ok":
                self.winner = None
            else:
                self._record(self.winner, is_winner=True)

    def _race_seconds(self, budget: float) -> float:
        pace = max(self.ranked()[0].seconds, 0.003)
        return min(_FINAL_ROUNDS * (_FINALISTS + 1) * pace, budget * _FOR_FINALS)

    def _alive(self) -> list[Station]:
        """The machines that answer. If none does, a worker is given a moment to be restarted."""
        end = time.monotonic() + _REJOINING_SECONDS
        while not (alive := [each for each in self._stations if each.width]):
            if self._stop.is_set() or time.monotonic() > end:
                raise OutOfReach(f"every worker with {self._graph.target.device} is lost; start one, and tune again")
            time.sleep(0.2)
        return alive

    @cached_property
    def _model(self) -> CostModel:
        return CostModel(self._seed)

    def _described(self, s: Schedule) -> list[float]:
        if s.steps not in self._features:
            self._features[s.steps] = features(s.plan, self._graph.sizes, self._graph.target.lanes())
        return self._features[s.steps]

    def _proposals(self, count: int, end: float) -> list[Candidate]:
        """The next candidates. The cost model picks them from variations of the best so far and some random ones."""
        learned = [each for each in self.trials if each.status not in ("lost", "cancelled")]
        guided = self._guided and len(learned) >= _FEWEST_TO_LEARN_FROM
        wanted, pool = (
            math.ceil(count * _PROPOSED_FOR_EACH_TRIED) if guided else count,
            dict[tuple[Step, ...], Candidate](),
        )
        parents = [each.candidate for each in self.ranked()]
        while self._alternatives and len(pool) < count and not guided:
            if (other := self._alternatives.pop(0)).schedule.steps not in self._seen:
                pool[other.schedule.steps] = other
        for _ in range(12 * wanted + 50):
            if len(pool) == wanted or self._stop.is_set() or time.monotonic() > end:
                break
            made = self._offspring(parents) if self._guided else self._space.fresh()
            if made and made.schedule.steps not in self._seen:
                pool.setdefault(made.schedule.steps, made)
        listed = list(pool.values())
        if guided and len(listed) > count:
            speedups = [each.speedup if each.status == "ok" else 0 for each in learned]
            self._model.learn([self._described(each.schedule) for each in learned], speedups)
            promise = self._model.promise([self._described(each.schedule) for each in listed])
            promise -= [_PRICE_OF_LENGTH * max(self._space.written_out(each.schedule), 24) for each in listed]
            listed = [listed[place] for place in (-promise).argsort(kind="stable")]
        return listed[:count]

    def _offspring(self, ranked: list[Candidate]) -> Candidate | None:
        dice, space = self._dice, self._space
        with_knobs = [each for each in ranked if each.knobs][:_PARENTS]

        def one_of(parents: list[Candidate]) -> Candidate:
            return parents[min(dice.randrange(len(parents)), dice.randrange(len(parents)))]

        roll = dice.random()
        if roll < (0.5 if len(ranked) < 2 * _FEWEST_TO_LEARN_FROM else 0.15) or not ranked:
            return space.fresh()
        if not space.is_closed and (roll > 0.7 or not with_knobs):
            # The user's own schedule stays a parent, however the others do.
            return space.edited(one_of([*ranked[:_PARENTS], *self._given]))
        if len(with_knobs) > 1 and dice.random() < 0.25:
            return space.crossed(*dice.sample(with_knobs, 2))
        return space.mutated(one_of(with_knobs)) if with_knobs else space.fresh()

    def _try(self, batch: Sequence[Candidate], end: float, against: Trial | None = None) -> None:
        """Each machine takes a share. The machines work at once, but none compiles while it times."""
        slots = [station for station in self._alive() for _ in range(station.width or 1)]
        shares: dict[Station, list[Candidate]] = {}
        for place, candidate in enumerate(batch):
            shares.setdefault(slots[place % len(slots)], []).append(candidate)
        with ThreadPoolExecutor(len(shares) or 1) as pool:
            try:
                for running in [pool.submit(self._try_on, *each, end, against) for each in shares.items()]:
                    running.result()
            except BaseException:
                self._stop.set()
                raise

    def _try_on(
        self,
        station: Station,
        batch: Sequence[Candidate],
        end: float,
        against: Trial | None = None,
        patience: float = 0,
    ) -> None:
        self._seen.update(each.schedule.steps for each in batch)
        codes = station.compile([each.schedule for each in batch], max(end - time.monotonic(), 0.1), self._stop)
        for place, (candidate, code) in enumerate(zip(batch, codes, strict=True)):
            if self._stop.is_set() or time.monotonic() > end:
                return
            if isinstance(code, Outcome):
                trial = Trial(candidate, code.status, code.message)
            elif twin := next((each for each in self.trials if each.code == code and each.status != "lost"), None):
                if against is None:
                    continue  # other steps, but the same code
                trial = Trial(candidate, twin.status, twin.message, twin.seconds, twin.speedup, code)
            else:
                trial = self._timed(station, candidate, code, against or self._pacemaker, patience)
            if trial.status != "cancelled":
                self._add(trial)
            if trial.status == "lost":  # the rest were never tried, and may be proposed again
                self._seen.difference_update(each.schedule.steps for each in batch[place + 1 :])
                return

    def _timed(
        self, station: Station, candidate: Candidate, code: str, pacemaker: Trial | None, patience: float
    ) -> Trial:
        limit = max(patience, 1 + 16 * (pacemaker.seconds if pacemaker else 0))
        entries = [*([pacemaker.schedule] if pacemaker else []), candidate.schedule]
        *paced, outcome = station.race(entries, _TRIAL_SECONDS, limit, bool(pacemaker), self._stop)
        leads = (
            pacemaker and outcome.samples and _gain(paced[0], outcome) * pacemaker.speedup > self.ranked()[0].speedup
        )
        if (
            leads and sum(outcome.samples) < _CONFIRMING_SECONDS
        ):  # a new record is more often luck than any other timing
            *paced, outcome = station.race(entries, 2 * _CONFIRMING_SECONDS, limit + 1, False, self._stop)
        if outcome.status != "ok" or not outcome.samples or not all(each.samples for each in paced):
            fault = outcome if outcome.status != "ok" else Outcome("lost", f"its pacemaker failed: {paced[0].message}")
            return Trial(candidate, fault.status, fault.message, code=code)
        speedup = pacemaker.speedup * _gain(paced[0], outcome) if pacemaker else 1.0
        return Trial(candidate, "ok", outcome.message, statistics.median(outcome.samples), speedup, code)

    def _add(self, trial: Trial) -> None:
        with self._turn:
            self.trials.append(trial)
            # A slow pacemaker would use up the budget. Changes are rare, since each adds noise to all later speedups.
            if trial.status == "ok" and (self._pacemaker is None or trial.speedup > 1.8 * self._pacemaker.speedup):
                self._pacemaker = trial
            self._record(trial)
            self._report(trial)

    @property
    def _start_digest(self) -> str:
        return hashlib.sha256(repr((self.start or self._openings[0]).schedule.steps).encode()).hexdigest()[:12]

    def _record(self, trial: Trial, is_winner: bool = False) -> None:
        if self._records is None:
            return
        definition = self._graph.start.definition
        operators, shapes = described(definition)
        record = Record(
            self._key,
            operators,
            shapes,
            tuple(definition.names[tensor] for tensor in definition.tensors),
            tuple(step.to_dict() for step in trial.schedule.steps),
            trial.status,
            trial.message[:300],
            None if math.isnan(trial.seconds) else trial.seconds,
            None if math.isnan(trial.speedup) else trial.speedup,
            self._start_digest,
            trial.candidate.knobs,
            is_winner,
            self._name,
            self._records.counts(self._key) if is_winner else None,
        )
        self._records.append(record)

    def _final(self, finalists: list[Trial], seconds: float) -> Trial | None:
        """The first finalist is the start. Of those within the noise of the fastest, the earliest wins.

        A final that is stopped, or loses its workers, has no winner and says nothing about the finalists.
        """
        start, others = finalists[0], finalists[1:]
        together = self._raced(finalists, seconds) if others else []
        if _is_void(together):
            return None
        if together and together[0].status == "ok":
            pairs = [(together[0], outcome) for outcome in together[1:]]
        else:  # one that crashes or hangs ends the race for all, so each then runs against the start alone
            pairs = [(raced[0], raced[1]) for raced in (self._raced([start, each], 0) for each in others)]
        if any(map(_is_void, pairs)):
            return None
        for trial, (paced, outcome) in zip(others, pairs, strict=True):
            if outcome.status == paced.status == "ok":
                trial.seconds, trial.speedup = statistics.median(outcome.samples), ratio(paced.samples, outcome.samples)
                start.seconds = statistics.median(paced.samples)
            elif outcome.status != "ok":
                trial.status, trial.message, trial.seconds, trial.speedup = *outcome[:2], math.nan, math.nan
                self._record(trial)
        right_ones = [each for each in finalists if each.status == "ok"]
        fastest = max(each.speedup for each in right_ones)
        return next(each for each in right_ones if each.speedup * _NOISE >= fastest)

    def _raced(self, entries: list[Trial], seconds: float) -> list[Outcome]:
        schedules, limit = (
            [each.schedule for each in entries],
            max(seconds, 0) + 5 + 6 * sum(e.seconds for e in entries),
        )
        for _ in range(_ATTEMPTS):
            station = self._alive()[0]
            station.compile(schedules, 60, self._stop)
            outcomes = station.race(schedules, max(seconds, 0.1), limit, False, self._stop)
            if outcomes[0].status != "lost":
                break
        return outcomes

    def _pruned(self, winner: Trial, end: float) -> list[Trial]:
        """Schedules that are as fast as the winner and have fewer steps, the shortest first.

        Each step is left out in turn. One result lacks all the steps that made no difference, and one lacks just one.
        """
        steps, start = winner.schedule.steps, self._graph.start
        own = [place for place, step in enumerate(steps) if not is_at_interface(step, start.definition)]
        places = sorted(own, key=lambda place: (steps[place].is_vital, -place))
        tried: dict[tuple[Step, ...], int] = {}
        first = len(self.trials)
        while places and not self._stop.is_set() and (room := int((end - time.monotonic()) / self.cost)) > 1:
            batch: list[Candidate] = []
            while places and len(batch) < min(room - 1, 2 * _BATCH_FOR_EACH_COMPILER):
                place = places.pop(0)
                without = leniently(start, steps[:place] + steps[place + 1 :])
                if len(without.steps) >= len(steps) - 3 and tried.setdefault(without.steps, place) == place:
                    batch.append(Candidate(without, "pruning"))
            self._try(batch, end, winner)
        harmless = [each for each in self.trials[first:] if each.speedup * TRIAL_NOISE >= winner.speedup]
        harmless.sort(key=lambda each: (each.code != winner.code, -each.speedup))
        if len(harmless) > 1:
            dropped = {tried[each.schedule.steps] for each in harmless}
            first = len(self.trials)
            self._try(
                [Candidate(leniently(start, [s for n, s in enumerate(steps) if n not in dropped]), "pruning")],
                end + self.cost,
                winner,
            )
            return [*(each for each in self.trials[first:] if each.status == "ok"), harmless[0]]
        return harmless
