"""`explore(inputs=)` fixes the order of a kernel's arguments, whatever is done afterwards."""

import time

import numpy as np
import pytest

import loopscope as ls
from helpers import signed
from loopscope_explorer import explore
from loopscope_explorer.exports import exported
from loopscope_explorer.state.actions import perform


def difference():
    cost, price = (ls.placeholder((64,), name=name) for name in ("cost", "price"))
    return ls.compute((64,), lambda i: price[i] - cost[i], name="gain"), [cost, price]


def test_the_order_survives_scheduling_tuning_saving_and_exporting(tmp_path, monkeypatch):
    monkeypatch.setattr("loopscope_explorer.state.retakes.is_busy", lambda _: False)  # no time matters here
    gain, inputs = difference()
    assert [each.name for each in ls.Schedule(gain).inputs] == ["price", "cost"]
    ex = explore(gain, ls.target(threads=1), lambda cost, price: price - cost, inputs=inputs)
    try:
        assert ex.wait(120)
        assert ex.timings[["kind", "correct"]].values.tolist() == [["schedule", True], ["baseline", True]]
        for action, arguments in (("auto_schedule", {}), ("tune", {"seconds": "1"})):
            perform(ex._bench, action, **arguments)
            while ex._bench.with_errand():
                time.sleep(0.02)
            assert ex._bench.session.notice is None
            assert ex.schedule.steps
            assert ex.schedule.inputs == tuple(inputs)
        assert ex.tuning.best.inputs == tuple(inputs)
        ex.save(tmp_path / "history.json")
        (tmp_path / "schedule.json").write_bytes(exported(ex._bench.session, "schedule")[1])
        script = {}
        exec(exported(ex._bench.session, "python")[1], script)
    finally:
        ex.close()
    again = explore(tmp_path / "history.json")
    again.close()
    cost, price = signed(64), np.ones(64, "float32")
    for s in (again.schedule, ls.load(tmp_path / "schedule.json"), script["schedule"]):
        np.testing.assert_array_equal(s.build()(cost, price), price - cost)


def test_inputs_are_refused_where_the_order_is_already_fixed():
    gain, inputs = difference()
    for source in (ls.Schedule(gain), "history.json", None):
        with pytest.raises(ls.ArgumentError, match="inputs= goes only with a tensor"):
            explore(source, inputs=inputs)
    with pytest.raises(ls.DefinitionError, match="price"):
        explore(gain, inputs=inputs[:1])
