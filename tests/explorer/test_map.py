"""The map of a model, as data and in JupyterLab."""

import re

import numpy as np
import onnx
import pytest
from playwright.sync_api import expect

from helpers import require_module
from loopscope_explorer import explore
from loopscope_explorer.state.repeats import Repeat, repeats
from onnx_import.texts import model, normal


@pytest.mark.parametrize(
    ("items", "expected"),
    [
        ("abcdef", []),
        ("xabcabcabcy", [Repeat(1, 3, 3)]),
        ("ababab" + "x" + "cdecdecd", [Repeat(0, 2, 3), Repeat(7, 3, 2)]),
        ("aab" * 3, [Repeat(0, 3, 3)]),
        ("xaay", []),  # folding that would hide less than its frame takes
    ],
)
def test_repeated_blocks(items, expected):
    assert repeats(items) == expected


def layered_model(folder, last="y = Relu(x4)"):
    blocks = " ".join(
        f"h{n} = MatMul(x{n}, up)  s{n} = Softmax(h{n})  d{n} = MatMul(s{n}, down)  x{n + 1} = Add(d{n}, x{n})"
        for n in range(4)
    )
    first = "s = Shape <end=1> (x)  t = Concat <axis=0> (s, rest)  f = Reshape(x, t)  x0 = MatMul(f, first)"
    weights = {"up": normal(32, 256), "down": normal(256, 32), "first": normal(12, 32), "rest": np.int64([-1])}
    onnx.save(model(f"(float[batch,3,4] x) => (float[] y) {{ {first} {blocks} {last} }}", **weights), folder / "m.onnx")
    return str(folder / "m.onnx")


def test_each_group_has_its_share_and_onnxruntimes_checked_time(tmp_path):
    require_module("onnxruntime")
    ex = explore(layered_model(tmp_path), sizes={"batch": 8})
    assert ex.wait(120)
    tab = ex.page.tab
    ex.close()
    assert len(tab["groups"]) == 13 and tab["repeats"] == [{"start": 1, "length": 3, "times": 3}] and not tab["waiting"]
    assert (0, 1) in tab["edges"] and (0, 3) in tab["edges"]
    assert sum(tab["kinds"][each["kind"]]["share"] for each in tab["groups"]) == pytest.approx(1)
    assert all(each["theirs"] and each["shape"].startswith("8×") for each in tab["kinds"])


def test_the_map_is_searched_zoomed_dragged_unfolded_and_clicked(user, tmp_path):
    path = layered_model(tmp_path, "r = Relu(x4)  o = mine.Odd(r)  y = Neg(o)")
    user.opens(f"explore({path!r}, ls.target(threads=1), sizes={{'batch': 64}})")
    root, window, boxes = user.root, user.root.locator(".ls-map"), user.root.locator(".ls-map-box")
    expect(boxes).to_have_count(8)
    root.get_by_text("The timings cover only the rest").click()
    expect(root.locator("details.ls-notice")).to_contain_text("mine.Odd node")
    user.changes_state(root.get_by_role("button", name="Schedule all groups").click)
    user.waits_for_timings()
    expect(root.locator('[data-group="s0"]')).to_contain_text(re.compile(r"softmax.*%.*64×256.*✓.*ORT"))
    user.looks("map")

    root.get_by_role("button", name="3 times").click()
    expect(boxes).to_have_count(14)
    root.get_by_label("Find a group").fill("s3")
    expect(root.locator(".ls-found")).to_be_in_viewport()
    left, area = window.evaluate("e => e.scrollLeft"), root.locator(".ls-found").bounding_box()
    user.page.mouse.move(area["x"] + 9, area["y"] + 9)
    user.page.mouse.down()
    user.page.mouse.move(area["x"] + 109, area["y"] + 9, steps=4)
    user.page.mouse.up()
    assert window.evaluate("e => e.scrollLeft") == pytest.approx(left - 100, abs=3)  # and the drag was no click
    root.get_by_role("button", name="Fit").click()
    assert window.evaluate("e => e.scrollWidth <= e.clientWidth + 1")
    root.locator('[data-group="s2"]').click()
    expect(root.locator(".ls-title")).to_contain_text("softmax, 4 times")
    root.get_by_label("Back to the whole").click()
    expect(boxes).to_have_count(14)
