"""Room to work, in JupyterLab: the panes, folding, dragging, keys, clicks and pictures."""

import json
import re

from playwright.sync_api import expect

from explorer.users import IMPORTS

TUNED = "explore(workloads.tuned_matmul(ls.Schedule(workloads.matmul(100, 100, 50))), baseline=False)"
SMALL = {"width": 1280, "height": 720}


def centre(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_the_panes_fit_resize_and_fill_the_window_and_the_nest_folds(user):
    def size(pane, side):
        return user.root.locator(f".ls-{pane}").bounding_box()[side]

    user.page.set_viewport_size(SMALL)
    user.opens(TUNED)
    user.root.evaluate("root => root.scrollIntoView()")
    for part in (".ls-toolbar", ".ls-middle", ".ls-plot"):
        expect(user.root.locator(part)).to_be_in_viewport(ratio=0.99)
    assert size("toolbar", "height") < 45 and size("plot", "height") > 130
    expect(user.root.get_by_role("tab").last).to_be_in_viewport(ratio=0.99)
    why = user.root.locator(".ls-question", has_text="Why is it this slow?")
    expect(why.get_by_role("tab", name="Roofline")).to_be_visible()
    user.looks("room-720")

    lines, guards = user.nest.locator(".ls-line"), user.nest.locator(".ls-guard")
    whole, guarded = lines.count(), guards.count()
    expect(guards.first.locator(".ls-text")).to_have_css("opacity", "0.5")
    user.root.get_by_label("Guards").select_option(label="guards hidden")
    expect(lines).to_have_count(whole - guarded)
    user.root.get_by_role("button", name="Fold stages").click()
    expect(lines).to_have_text([re.compile("def kernel"), re.compile(r"B_pack = .*\d lines"), re.compile("for ib")])
    user.root.get_by_role("button", name="Focus").click()
    expect(user.nest.locator(".ls-folded")).to_contain_text(["B_pack = ", "C_local[ii, ji] = 0.0", "= C_local[ii, ji]"])
    user.looks("room-focus")
    ko = user.nest.locator('[data-stage="C"][data-loop="ko"]')
    ko.locator(".ls-fold").click()
    expect(ko).to_contain_text(re.compile(r"\d lines.*\+="))
    user.page.keyboard.press("ArrowRight")
    expect(ko).not_to_contain_text("lines")
    user.page.keyboard.press("ArrowLeft")
    user.changes_state(lambda: user.page.keyboard.press("Control+z"))
    expect(ko).to_contain_text("lines")

    width, height = size("steps", "width"), size("middle", "height")
    try:
        x, y = centre(user.root.get_by_label("Width of the steps"))
        user.page.mouse.move(x, y)
        user.page.mouse.down()
        user.page.mouse.move(x - 60, y, steps=3)
        user.page.mouse.up()
        user.root.get_by_label("Height of the loop nest").press("ArrowDown")
        user.notebook.run(0)
        expect(user.root.get_by_label("Guards").locator(":checked")).to_have_text("guards dimmed")  # a new explorer
        assert (round(size("steps", "width") - width), round(size("middle", "height") - height)) == (60, 26)
        user.root.get_by_label("Width of the steps").dblclick()
        expect(user.root.locator(".ls-steps")).to_have_css("width", re.compile(f"^{int(width)}"))
    finally:
        user.page.evaluate("localStorage.removeItem('loopscope.panes.1')")

    user.root.get_by_label("Fill the window").click()
    expect(user.root).to_have_css("height", "720px")
    assert user.root.bounding_box() == {"x": 0, "y": 0, **SMALL}
    user.picks("C", "jo")
    user.looks("room-full")
    user.page.keyboard.press("Escape")
    expect(user.nest.locator(".ls-picked")).to_have_count(0)
    user.page.keyboard.press("Escape")
    expect(user.root.get_by_label("Fill the window")).to_be_visible()

    user.shows("History")
    user.root.locator('.ls-history [data-state="0"]').get_by_role("button", name="compare").click()
    expect(user.root.locator(".ls-comparison")).to_contain_text(re.compile("as fast|as slow|within the noise"))
    expect(user.root.locator(".ls-comparison")).to_be_in_viewport(ratio=0.99)
    user.looks("room-compare")


def test_loops_are_dragged_or_moved_by_keys(user):
    def loop(stage, name):
        return user.nest.locator(f'[data-stage="{stage}"][data-loop="{name}"]').last

    def drags(moved, onto):
        user.page.mouse.move(*centre(moved))
        user.page.mouse.down()
        user.page.mouse.move(*centre(onto), steps=4)

    def order():
        return " ".join(user.notebook.evaluate("list(ex.schedule.loops('C'))"))

    user.opens("explore(ls.Schedule(workloads.dense_layer(8, 8, 8)).inline('biased'), baseline=False)")
    drags(loop("C", "k"), loop("C", "i"))
    expect(user.root.locator(".ls-explanation")).to_contain_text('s = s.reorder("C", "k", "i", "j")')
    expect(user.root.locator(".ls-preview")).to_contain_text(
        re.compile("for k in .*for i in .*for j in .*C.i, j. \\+=")
    )
    user.looks("drag")
    user.page.keyboard.press("Escape")
    user.page.mouse.up()
    expect(user.root.locator(".ls-preview")).to_have_count(0)
    drags(loop("C", "k"), loop("Y", "i"))
    expect(user.root.locator(".ls-explanation")).to_contain_text("moves only within its own stage")
    user.page.mouse.up()
    assert order() == "i j k"
    drags(loop("C", "i"), loop("C", "k"))
    user.changes_state(user.page.mouse.up)
    assert order() == "j k i"
    for expected in ("j i k", "i j k"):
        expect(loop("C", "i")).to_be_focused()
        user.changes_state(lambda: user.page.keyboard.press("Alt+ArrowUp"))
        assert order() == expected

    marked = "ex.schedule.split('Y', 'j', 4).parallel('Y', 'i').vectorize('Y', 'j_inner')"
    user.changes_state(lambda: user.notebook.evaluate(f"setattr(ex, 'schedule', {marked})"))
    drags(loop("Y", "j_inner"), loop("Y", "i"))
    expect(user.root.locator(".ls-explanation")).to_contain_text("keep the parallel loop further out")
    user.looks("drag-refused")
    user.page.mouse.up()
    expect(user.root.locator(".ls-steps .ls-notice")).to_contain_text("keep the parallel loop further out")


def test_keys_and_double_clicks_do_what_people_expect(user):
    def code():
        return user.page.evaluate("jupyterapp.shell.currentWidget.model.cells.get(0).sharedModel.getSource()")

    def steps():
        return user.notebook.evaluate("[step.kind for step in ex.schedule.steps]")

    user.notebook = user.lab.open(user.page, IMPORTS, "")
    user.page.locator(".jp-Cell .cm-content").first.click()
    user.page.keyboard.press("End")
    user.page.keyboard.insert_text("ex = explore(workloads.blur(16, 16), baseline=False); ex")  # so it can be undone
    typed = code()
    user.notebook.run(0)
    user.picks("rows")
    inline = user.root.get_by_role("button", name="inline", exact=True)
    user.page.mouse.move(*centre(inline))
    user.changes_state(lambda: (user.page.mouse.down(), user.page.mouse.up()))
    user.picks("blurred", "x")
    user.page.mouse.move(*centre(user.root.get_by_role("button", name="vectorize", exact=True)))
    user.page.mouse.down(click_count=2)  # the second click of a double-click, on a step that has come under it
    user.page.mouse.up(click_count=2)
    assert steps() == ["inline"]
    user.changes_state(user.root.get_by_role("button", name="unroll", exact=True).dblclick)
    assert steps() == ["inline", "unroll"]
    user.root.get_by_label("Undo").dblclick()
    expect(user.nest).to_contain_text("rows = empty")
    user.root.get_by_label("Redo").dblclick()
    expect(user.nest).to_contain_text("unrolled")

    user.root.get_by_label("log axis").click()
    user.changes_state(lambda: user.page.keyboard.press("Control+z"))
    user.picks("blurred", "y")
    field = user.root.get_by_label("split y by")
    field.press_sequentially("12")
    user.page.keyboard.press("Control+z")
    expect(field).to_have_value("")
    assert steps() == ["inline"]
    user.changes_state(lambda: user.page.keyboard.press("Control+z"))
    user.page.locator(".jp-Cell .cm-content").first.click()
    user.root.locator(".ls-plot .nsewdrag").click(position={"x": 3, "y": 3}, force=True)
    user.changes_state(lambda: user.page.keyboard.press("Control+y"))
    assert code() == typed

    user.picks("blurred", "y")
    user.page.keyboard.press("Control+s")
    user.page.wait_for_function("!jupyterapp.shell.currentWidget.context.model.dirty")
    saved = user.lab.notebooks / user.page.evaluate("jupyterapp.shell.currentWidget.context.path")
    assert "".join(json.loads(saved.read_text())["cells"][0]["source"]) == typed
    user.root.get_by_label("Fill the window").click()
    user.page.keyboard.press("Control+Shift+c")
    expect(user.page.locator(".lm-CommandPalette-input")).to_be_focused()
    expect(user.root.get_by_label("Fill the window")).to_be_attached()
    user.page.keyboard.press("Escape")
    user.picks("blurred", "x")
    user.page.keyboard.press("Shift+Enter")
    expect(user.page.locator(".jp-InputPrompt").first).to_have_text("[2]:")


PHOTO = """
import numpy as np
from PIL import Image
y, x = np.mgrid[:120, :160]
photo = Image.fromarray(np.dstack([x * 1.5, y * 2, 255 * ((x - 80) ** 2 + (y - 60) ** 2 < 1600)]).astype("uint8"))
h, w = ls.var("h"), ls.var("w")
image = ls.placeholder((h, w, 3), name="image")
planes = ls.compute((3, h, w), lambda c, y, x: image[y, x, c] / 255, name="planes")
roots = ls.compute((h, w), lambda y, x: ls.sqrt(planes[0, y, x] - 0.25 + planes[2, y, x]), name="roots")
"""
PIXEL = """async (image, [x, y]) => {
    await image.decode();
    const pen = new OffscreenCanvas(image.naturalWidth, image.naturalHeight).getContext("2d");
    pen.drawImage(image, 0, 0);
    return [...pen.getImageData(x, y, 1, 1).data].slice(0, 3);
}"""


def test_a_users_image_is_looked_at_through_the_stages(user):
    def pixel(title, x, y):
        return user.root.get_by_alt_text(title, exact=True).evaluate(PIXEL, [x, y])

    user.opens(f"exec({PHOTO!r}) or explore(roots, data=photo, baseline=False)")
    user.shows("Values")
    expect(user.root.locator(".ls-origin")).to_contain_text(
        "120×160: computed by NumPy from the formulas and your data"
    )
    assert pixel("image[:, :, :]", 100, 50) == [150, 100, 255]
    assert pixel("roots[:, :]", 0, 0) == [255, 0, 255]
    expect(user.root.locator("figcaption").last).to_contain_text(re.compile(r"magenta: [\d,]+ NaN"))
    user.looks("values")
    user.picks("planes")
    assert pixel("planes[:, :, :]", 100, 50) == [150, 100, 255]
    user.root.get_by_label("Slice").select_option(label="planes[i0, :, :]")
    user.root.get_by_label("i0").fill("99")
    user.page.keyboard.press("Enter")
    user.root.get_by_alt_text("planes[2, :, :]").click()
    expect(user.root.get_by_label("row", exact=True)).to_have_value(re.compile("59|60"))
    expect(user.root.locator(".ls-numbers td").first).to_have_text("1")
    user.looks("values-slice")
