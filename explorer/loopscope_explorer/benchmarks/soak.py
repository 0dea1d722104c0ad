"""A long afternoon in the explorer: random actions with measuring on, and what the process holds afterwards."""

import gc
import random
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import psutil

import loopscope as ls

from .. import workloads
from .figures import Figure, WrongResult

ACTIONS, _WARM_UP, _DEEPEST = 2000, 100, 10


class Holdings(NamedTuple):
    """What the explorer and the processes that it started are using."""

    processes: int
    files: int
    threads: int
    bytes: int


class RandomUser:
    """Clicks at random in an explorer, by sending the messages that the page would send."""

    def __init__(self, seed: int = 0) -> None:
        from ..explorer import explore

        self.random, self.done = random.Random(seed), Counter[str]()
        self.starts = [
            ls.Schedule(each)
            for each in (workloads.dense_layer(48, 64, 40), workloads.blur(90, 120), workloads.softmax(40, 100))
        ]
        self.explorer = explore(self.starts[0])
        self._page = self.explorer.page

    def _choice(self) -> dict[str, Any]:
        """A message as the page would send it, made from what the page shows."""
        pick, page, session = self.random.choice, self._page, self.explorer.workbench.session
        line, state = (
            pick(session.current.schedule.lower().lines[1:]),
            self.random.randrange(len(session.history.states)),
        )
        entries = [e for group in page.steps.get("groups", ()) for e in group["entries"]] + page.steps.get("hints", [])
        select = {"action": "select", "stage": line.stage, "loop": line.loop}
        step = {"action": "apply", "steps": pick(entries)["steps"]} if entries else select
        if session.current.depth > _DEEPEST:
            return {"action": "go", "state": 0}
        others: list[dict[str, Any]] = [
            *({"action": name} for name in ("undo", "undo", "redo", "measure", "stop", "auto_schedule")),
            *({"action": name, "state": state} for name in ("go", "go", "compare")),
            *({"action": "show", "tab": pick(page.tab["names"])} for _ in range(4)),
            {"action": "show", "view": pick(["nest", "nest", "diff", "c", "assembly"])},
            {"action": "rename", "state": state, "name": f"try {state}"},
            {"action": "revise", "state": state},
            {"action": "use_target", "threads": pick([1, 2])},
            {"action": "switch", "session": self.random.randrange(len(self.explorer.workbench.sessions))},
            {"request": "export", "kind": pick(["python", "history", "csv"])},
        ]
        splits = [(n, each) for n, each in enumerate(session.current.schedule.steps) if each.kind == "split"]
        others += [
            {"action": "sweep", "factors": [{"place": n, "loop": each.to_dict()["loop"], "values": "2 4 8"}]}
            for n, each in splits[:1]
        ]
        return pick([select, step, step, pick(others), pick(others)])

    def act(self, count: int) -> None:
        for number in range(count):
            message = self._choice()
            self._page.receive(message)
            self.done[message.get("action") or message["request"]] += 1
            shown = str(self._page.get_state(["toolbar", "notices", "steps", "code", "dag", "tab"]))
            if "Unexpected error" in shown:
                raise WrongResult(f"after {message}: {shown[shown.index('Unexpected error') :][:1500]}")
            # Mostly the next click comes in the middle of a measurement.
            self.explorer.wait(2) if number % 10 == 9 else time.sleep(self.random.random() * 0.2)

    def warm_up(self) -> None:
        """Opens every computation and tab once, so that what is loaded on first use does not count as growth."""
        for start in self.starts:
            self.explorer.schedule = start
        for tab in self._page.tab["names"]:
            self._page.receive({"action": "show", "tab": tab})
            self.explorer.wait()

    def holdings(self) -> Holdings:
        self._page.receive({"action": "measure"})
        self.explorer.wait()
        time.sleep(1)  # for timers to run out
        gc.collect()
        me = psutil.Process()
        family = [me, *me.children(recursive=True)]
        files = sum(getattr(each, "num_handles" if psutil.WINDOWS else "num_fds")() for each in family)
        return Holdings(len(family), files, me.num_threads(), sum(each.memory_info().rss for each in family))

    def timings(self) -> Counter[str]:
        return Counter(m.status for each in self.explorer.workbench.sessions for _, m in each.records)


def figures() -> Iterator[Figure]:
    user = RandomUser()
    try:
        user.warm_up()
        user.act(_WARM_UP)
        before = user.holdings()
        user.act(ACTIONS)
        after, timings = user.holdings(), user.timings()
    finally:
        user.explorer.close()
    if timings["wrong"] or timings["crashed"]:
        raise WrongResult(f"the timings were {dict(timings)}")
    yield Figure(f"{ACTIONS:,} random actions", f"{timings['ok']:,} of {timings.total():,} timings checked", "", None)
    for what, old, new in zip(("processes", "open files", "threads"), before, after, strict=False):
        yield Figure(f"  {what}", f"{old}, then {new}", "no growth", new <= old)
    growth = (after.bytes - before.bytes) / 2**20
    yield Figure(
        "  memory, with the measuring process",
        f"{before.bytes / 2**20:.0f} MB, then {growth:+.0f} MB",
        "100 MB",
        growth < 100,
    )
