"""The hints never end in silence, and they speak of the limit only after a measurement."""

from types import SimpleNamespace

import pytest

import loopscope as ls
from loopscope.inspection.steps import hints
from loopscope_explorer import workloads
from loopscope_explorer.gallery import EXAMPLES
from loopscope_explorer.opening import as_schedule
from loopscope_explorer.panels import last_hint
from loopscope_explorer.state.session import Session


class Bench:
    """As much of a workbench as the last hint looks at. Nothing is ever measured on it."""

    def __init__(self, schedule, target):
        while found := hints(schedule, {}, target):
            schedule = schedule.replay(found[0].steps)
        self.session, self.lookout = Session(schedule, target), SimpleNamespace(pages={"a page"})


@pytest.mark.parametrize(
    ("work", "target", "is_model", "words", "actions"),
    [
        ("Row sums", ls.Target("cpu", 1), False, "No hint is left.", ["auto_schedule", "tune"]),
        ("Row sums", ls.Target("opencl", 1), False, "On a GPU", ["auto_schedule", "tune"]),
        ("Row sums", ls.Target("cpu", 1, arch="armv7"), False, "No hint is left.", ["auto_schedule"]),
        ("Accelerator", ls.Target("cpu", 1), False, "regions take no steps", ["auto_schedule", "tune"]),
        ("Dense layer", ls.Target("cpu", 1), True, "Open a group", ["auto_schedule", "tune"]),
    ],
)
def test_it_says_where_to_go_and_claims_no_limit(work, target, is_model, words, actions):
    bench = Bench(as_schedule(EXAMPLES[work].define()), target)
    bench.session.is_model = is_model
    said = last_hint.last_hint(bench)
    assert words in said["finding"] and "Auto-schedule" in said["finding"]
    assert [each["action"] for each in said["actions"]] == actions and said["limit"] is None


@pytest.mark.parametrize(("share", "is_near"), [(0.3, False), (0.79, False), (0.93, True)])
def test_only_a_high_share_is_called_near_the_limit(monkeypatch, share, is_near):
    monkeypatch.setattr(last_hint, "share_of_limit", lambda workbench: share)
    limit = last_hint.last_hint(Bench(ls.Schedule(workloads.row_sums(4, 4)), ls.Target("cpu", 1)))["limit"]
    assert f"{share:.0%}" in limit and ("near the limit" in limit) == is_near
