"""The explorer in real JupyterLab, in Chromium. `--screenshots FOLDER` keeps pictures of it."""

import csv
import importlib.util
import re
import time
import zipfile
from pathlib import Path

import ipywidgets
import psutil
import pytest
from playwright.sync_api import expect

import loopscope as ls
from explorer.users import IMPORTS, MATMUL, SPLIT
from export.test_export import make
from helpers import matmul, require
from loopscope.formats.files import write_atomically
from loopscope.runtime.gpu import devices
from loopscope_explorer import workloads
from loopscope_explorer.benchmarks.browser import Lab


def test_reshapes_are_inlined_fused_and_split_by_clicks(user):
    user.opens("explore()")
    user.looks("gallery")
    user.root.get_by_role("button", name="Chained reshapes").click()
    expect(user.nest).to_contain_text("Y = empty((8, 1, 32, 64, 64), float32)")
    expect(user.page.locator(".ls-fallback")).to_be_hidden()
    user.picks("Y")
    user.takes("more", "inline")
    expect(user.nest).to_contain_text("Z[i0, i1, i2, i3] = X[i0, i1, i2, i3]")
    expect(user.nest).not_to_contain_text("Y")
    user.picks("Z", "i2")
    user.takes("fuse", "i2 + i3")
    user.takes("split by", "16")
    expect(user.nest.locator(".ls-added").nth(1)).to_contain_text("for i2_i3_inner in range(16):")
    expect(user.root.locator(".ls-status")).to_contain_text("s ✓")
    user.sees_points(4)
    assert user.notebook.evaluate("ex.timings['correct'].tolist()") == [True] * 5
    user.looks("reshapes")
    user.changes_state(lambda: user.root.locator(".ls-plot .scatterlayer .point").first.click(force=True))
    expect(user.nest).to_contain_text("Y = empty")


def test_naive_matmul_to_the_tuned_schedule_by_clicks(user):
    user.opens(MATMUL)
    for loop, factor in [("i", 96), ("i_inner", 6), ("j", 2 * ls.target().lanes()), ("k", 4)]:
        user.splits("C", loop, factor)
    order = ["i_outer", "j_outer", "i_inner_outer", "k_outer", "k_inner", "i_inner_inner", "j_inner"]
    user.picks("C", *order)
    user.takes("reorder", ", ".join(order))
    user.picks("C")
    user.takes("pack", "B")
    user.picks("C", order[2])
    user.takes("cache_write", "C")
    for loop, mark in [(order[4], "unroll"), (order[5], "unroll"), (order[6], "vectorize"), (order[0], "parallel")]:
        user.picks("C", loop)
        user.takes("more", mark)
    short = dict(zip(order, ["ib", "jo", "io", "ko", "ki", "ii", "ji"], strict=True))
    clicked = re.sub(
        r"\w+", lambda word: short.get(word[0], word[0]), user.notebook.evaluate("str(ex.schedule.lower())")
    )
    assert clicked == str(workloads.tuned_matmul(ls.Schedule(matmul(192, 128, 64))).lower())
    user.sees_points(12)
    user.looks("tuned")


def test_previews_refusals_hints_and_the_keyboard(user):
    user.opens(MATMUL)
    hint = user.root.get_by_role("button", name="move j inside")
    hint.hover(position={"x": 3, "y": 3})
    hint.hover()
    expect(user.root.locator(".ls-preview")).to_contain_text(re.compile(r"for k in .*for j in "))
    expect(user.root.locator(".ls-explanation")).to_contain_text('s = s.reorder("C", "k", "j")')
    user.looks("preview")
    user.picks("C", "k")
    expect(user.root.locator(".ls-preview")).to_have_count(0)
    expect(user.root.locator(".ls-reason").nth(1)).to_contain_text("k is a reduce loop")
    user.root.get_by_label("split k by").press_sequentially("add")  # in a notebook, these keys add and delete cells
    user.page.keyboard.press("Enter")
    expect(user.root.locator(".ls-steps .ls-notice")).to_contain_text("add is not a factor")
    user.looks("refusal")
    user.picks("C", "i")
    for key in ("ArrowDown", "Space"):
        user.page.keyboard.press(key)
    expect(user.root.locator(".ls-heading")).to_have_text("Loops i, j of C")
    for key in ("ArrowRight", "Tab", "Tab", "a", "d", "d", "Enter"):
        user.page.keyboard.press(key)
    expect(user.nest).to_contain_text("for j_inner in range(32):")
    user.page.keyboard.press("Control+z")
    expect(user.nest).to_contain_text("for j in range(128):")
    expect(user.page.locator(".jp-Cell")).to_have_count(2)


ARRIVE = """
def arrive(ours, theirs):
    session, device = ex._bench.session, ex._bench.session.target.device
    with ex._bench.lock:
        session.current.timings[device] = ls.Measurement(device=device, **ours)
        session.baselines[device] = ls.Measurement(device=device, **theirs)
        speedup = session.baselines[device].seconds / session.current.timings[device].seconds
        session.ratios[session.current, None, device] = turns.Ratio((speedup,))
        ex._bench.changed()
"""


def test_no_result_moves_a_control(user):
    def arrives(shown, ours, theirs):
        user.notebook.evaluate(f"arrive({ours}, {theirs})")
        expect(user.root).to_contain_text(shown)

    def places():
        return user.root.evaluate("""root => [...root.querySelectorAll("button, [role=option]")].map((each) => {
            const [box, frame] = [each.getBoundingClientRect(), root.getBoundingClientRect()];
            return [box.x - frame.x, box.y - frame.y].map(Math.round);
        })""")

    aims = "[goals.in_memory_order(), goals.no_scratch(), goals.speed_at_least(0.5)]"
    user.opens(f"explore(Exercise('Still', workloads.matmul(192, 128, 64), {aims}))")
    user.picks("C", "j")
    user.waits_for_timings()
    user.notebook.evaluate(f"exec({ARRIVE!r})")
    fast = {"status": "ok", "message": "", "samples": (1e-6,)}
    slow = fast | {"samples": (123.0,), "transfer_seconds": 0.123}
    wrong = {"status": "wrong", "message": "it differs " * 90}
    for width in (1280, 1130, 900):
        user.page.set_viewport_size({"width": width, "height": 900})
        expect(user.page.locator("#jp-main-content-panel")).to_have_css("width", f"{width}px")
        arrives("1.00× NumPy's speed", fast, fast)
        before = places()
        for shown, ours, theirs in [("123,000,000× slower", slow, fast), ("The baseline is not shown", wrong, wrong)]:
            arrives(shown, ours, theirs)
            assert places() == before, (width, shown)
        user.looks(f"notices-{width}")


def test_a_branch_a_comparison_and_a_replay(user):
    user.opens(SPLIT)
    user.sees_points(3)
    user.changes_state(user.root.get_by_role("button", name="Undo").click)
    user.picks("C", "j_inner")
    user.takes("more", "vectorize")
    user.shows("History")
    user.root.get_by_label("Name of state 2").fill("<i>rows</i>")
    user.page.keyboard.press("Enter")
    user.root.locator('.ls-history [data-state="2"]').get_by_role("button", name="compare").click()
    expect(user.root.locator(".ls-comparison")).to_contain_text("state 2, <i>rows</i>")
    expect(user.root.locator(".ls-comparison")).to_contain_text(re.compile("as fast|as slow|within the noise"))
    expect(user.nest.locator(".ls-removed").first).to_contain_text("for i_outer")
    user.looks("comparison")
    user.root.get_by_label("Factor of j in state 1").fill("16")
    user.changes_state(lambda: user.page.keyboard.press("Enter"))
    expect(user.nest).to_contain_text("vectorized for j_inner in range(16):")
    user.root.locator('.ls-history [data-state="4"]').get_by_role("button", name="drop").click()
    expect(user.root.locator(".ls-tab .ls-notice")).to_contain_text('vectorize("C", "j_inner") is refused')


def test_sweeps(user):
    user.opens(SPLIT)
    user.shows("Sweep")
    user.root.get_by_label("Values of j").fill("4 8 16")
    user.root.get_by_role("button", name="Start the sweep").click()
    user.sees_points(3)
    user.looks("curve")
    user.root.get_by_label("Second factor").select_option(label="C: i in step 2, now 4")
    user.root.get_by_label("Values of i").fill("2 3")
    user.root.get_by_role("button", name="Start the sweep").click()
    expect(user.root.locator(".ls-tab .ls-progress")).to_have_text("6 of 6")
    expect(user.root.locator(".heatmap-label")).to_have_count(6)
    user.changes_state(lambda: user.root.locator(".heatmap-label").first.click(force=True))
    assert user.notebook.evaluate("[step.factor for step in ex.schedule.steps]") == [4, 2]
    user.root.get_by_label("Values of i").fill(" ".join(map(str, range(1, 60))))
    user.root.get_by_role("button", name="Start the sweep").click()
    user.root.get_by_role("button", name="Cancel").click()
    assert user.notebook.evaluate("ex.wait(60) and len(ex.timings)") < 100


def test_the_traversal_plays_pauses_and_scrubs(user):
    user.opens("explore(workloads.tuned_matmul(ls.Schedule(workloads.matmul(512, 512, 512))), ls.target(threads=2))")
    user.shows("Traversal")
    position, grid = (
        user.root.locator(".ls-position"),
        user.root.get_by_role("figure", name="A part of").locator("canvas"),
    )
    expect(user.root.locator(".ls-player")).to_contain_text("A window")
    expect(grid).to_be_visible()
    before = grid.evaluate("canvas => canvas.toDataURL()")
    user.root.get_by_role("button", name="Play").click()
    expect(position).not_to_contain_text(re.compile("^1/"))
    user.root.get_by_role("button", name="Pause").click()
    paused = position.inner_text()
    user.page.wait_for_timeout(300)
    assert position.inner_text() == paused
    user.root.get_by_label("Position").fill("2001")
    expect(position).to_contain_text(re.compile(r"^2002/\d+ C: .* lanes thread 1"))
    assert grid.evaluate("canvas => canvas.toDataURL()") != before
    user.looks("traversal")


def test_the_dark_theme_and_the_analyses(user):
    def brightness(selector, style):
        expect(user.root.locator(selector).first).to_be_attached()
        # Found and read in one go, since a new timing replaces the plot's ticks.
        colour = user.root.evaluate(f"(root, wanted) => getComputedStyle(root.querySelector(wanted)).{style}", selector)
        return sum(map(float, re.findall(r"[\d.]+", colour)[:3])) / 3

    user.opens(SPLIT)
    user.sees_points(3)
    assert brightness(".ytick text", "fill") < 80 < 200 < brightness(".ls-node", "backgroundColor")
    try:
        user.notebook.command("apputils:change-theme", theme="JupyterLab Dark")
        expect(user.page.locator("body")).to_have_attribute("data-jp-theme-light", "false")
        expect(user.page.locator("#jupyterlab-splash")).to_have_count(0)
        assert brightness(".ls-node", "backgroundColor") < 80 < 200 < brightness(".ytick text", "fill")
        user.looks("dark")
        user.picks("C", "j_outer")
        for tab, view, text in [
            ("Cache", "C", "A model"),
            ("Roofline", "Assembly", "vector peak"),
            ("Breakdown", "C", "100.0%"),
        ]:
            user.shows(tab)
            user.shows(view)
            expect(user.root.locator(".ls-tab")).to_contain_text(text)
            expect(user.root.locator(".ls-listing .ls-picked").first).to_be_visible()
            user.looks(f"dark-{tab}")
    finally:
        user.notebook.command("apputils:change-theme", theme="JupyterLab Light")
        expect(user.page.locator("body")).to_have_attribute("data-jp-theme-light", "true")


def test_a_reload_loses_nothing_and_a_restart_leaves_no_worker(user):
    user.opens(MATMUL)
    user.notebook.command("docmanager:save")
    user.splits("C", "i", 7)
    user.sees_points(2)
    user.page.reload()
    user.notebook.wait_for_kernel()
    expect(user.nest).to_contain_text("for i_inner in range(7):")
    user.sees_points(2)
    user.splits("C", "j", 5)
    user.sees_points(3)
    worker = psutil.Process(user.notebook.evaluate("ls.measure.worker._worker.pid"))
    user.page.evaluate("() => jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    for _ in range(300):
        if not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE:
            return
        time.sleep(0.1)
    pytest.fail("the worker is still running")


def test_each_export(user, browser, tmp_path):
    def download(label):
        user.root.get_by_role("button", name="Export").click()
        with user.page.expect_download() as started:
            user.root.get_by_role("menuitem", name=label).click()
        started.value.save_as(tmp_path / started.value.suggested_filename)
        return tmp_path / started.value.suggested_filename

    user.opens(SPLIT)
    user.sees_points(3)
    nest, script = user.notebook.evaluate("str(ex.schedule.lower())"), {}
    exec(download("Python").read_text(), script)
    assert str(script["schedule"].lower()) == str(ls.load(download("Saved schedule")).lower()) == nest
    assert '"loopscope.history"' in download("Whole history").read_text()
    assert [row["status"] for row in csv.DictReader(download("CSV").read_text("utf-8-sig").splitlines())] == ["ok"] * 4
    offline = browser.new_context(offline=True).new_page()
    offline.goto(download("HTML report").as_uri())
    expect(offline.locator(".scatterlayer .point")).to_have_count(3)
    expect(offline.locator("details[open]")).to_contain_text("for i_inner in range(4):")
    if user.screenshots:
        offline.screenshot(path=Path(user.screenshots) / "report.png", full_page=True)
    offline.context.close()
    zipfile.ZipFile(download("Makefile")).extractall(tmp_path)
    assert "kernel: correct" in make(tmp_path / "kernel", "check").stdout


def test_one_click_maps_to_a_gpu_beside_the_cpu(user):
    require(devices.find("opencl")[0], "an OpenCL device")
    user.opens("explore(workloads.transpose(96, 64))")
    user.sees_points(1)
    picker = user.root.get_by_label("Target")
    expect(picker).to_contain_text("OpenCL on")
    picker.select_option(label=f"opencl: {ls.target('opencl').device}")
    expect(user.root.locator(".ls-notices")).to_contain_text("T is not bound to the GPU yet")
    user.changes_state(user.root.get_by_role("button", name="map to the GPU").click)
    expect(user.root.locator(".ls-status")).to_contain_text("transfers")
    user.sees_points(3)  # the start on the CPU, and each bind
    expect(user.root.locator(".legend")).to_contain_text(re.compile("thread.*OpenCL on"))
    user.looks("gpu")
    user.shows("Launch")
    expect(user.root.locator(".ls-tab")).to_contain_text(re.compile("24 blocks.*256 threads.*reads A.*not coalesced"))
    user.picks("T", "block")
    user.takes("cache_read, shared", "A")
    expect(user.nest).to_contain_text(re.compile(r"blockIdx.x for block.*A_shared = shared\(.*barrier\(\)"))
    expect(user.root.locator(".ls-tab")).to_contain_text("bank conflict")
    user.looks("gpu-launch")
    if not devices.find("cuda")[0] and importlib.util.find_spec("cuda"):
        picker.select_option(label="cuda, missing")
        expect(user.root.locator(".ls-notices")).to_contain_text("NVIDIA")
        expect(user.root.locator(".ls-tab")).to_contain_text("registers")
        user.shows("CUDA")
        expect(user.root.locator(".ls-listing")).to_contain_text("__syncthreads();")
        user.looks("gpu-cuda")


def test_a_front_end_without_anywidget_says_what_to_install(browser, tmp_path):
    write_atomically(tmp_path / "_CONFIG/labconfig/page_config.json", '{"disabledExtensions": {"anywidget": true}}')
    with Lab(tmp_path) as bare, browser.new_context() as context:
        page = context.new_page()
        bare.open(page, IMPORTS + MATMUL).run(0)
        shown = (
            "Error displaying widget" if ipywidgets.__version__.startswith("7.") else "pip install anywidget ipywidgets"
        )
        expect(page.get_by_text(shown)).to_be_visible()
        expect(page.locator(".ls-explorer")).to_have_count(0)


def test_two_hundred_stages_with_hostile_names(user):
    user.opens(
        "explore(__import__('functools').reduce(lambda x, n: ls.ops.relu(x, name=f'<img src=x>{n}'), range(200), "
        "ls.placeholder((64,))))"
    )
    user.root.get_by_label("Find a tensor").fill(">170")
    expect(user.root.locator(".ls-node[aria-pressed=true]")).to_be_in_viewport()
    expect(user.nest.locator(".ls-in-stage").first).to_be_in_viewport()
    user.takes("more", "inline")
    expect(user.root.locator(".ls-node[aria-pressed=true]")).to_contain_text("<img src=x>170 64inlined")
    expect(user.root.locator("img")).to_have_count(0)
    user.looks("long")


def test_auto_schedule_and_tune_by_their_buttons(user):
    user.opens("explore(workloads.dense_layer(96, 96, 64), ls.target(threads=1))")
    user.changes_state(user.root.get_by_role("button", name="Auto-schedule").click)
    expect(user.nest).to_contain_text("Y_local")
    user.shows("Groups")
    expect(user.root.locator(".ls-fusion")).to_contain_text("Fused, it is")
    expect(user.root.locator(".ls-reasons")).to_contain_text("✓ matmul: packed_panels")
    expect(user.root.locator(".ls-reasons")).to_contain_text("ops/products.py:")
    user.looks("groups")
    user.root.get_by_role("button", name="Tune", exact=True).click()
    points = user.root.locator(".ls-plot .scatterlayer .point")
    expect(points.nth(11)).to_be_attached()
    user.looks("tuning")
    user.root.get_by_role("button", name="Stop tuning").click()
    expect(user.root.locator(".ls-tab")).to_contain_text("interrupted after")
    user.notebook.command("apputils:change-theme", theme="JupyterLab Dark")
    user.looks("tuning-dark")
    user.notebook.command("apputils:change-theme", theme="JupyterLab Light")
    user.page.wait_for_timeout(1000)
    slowest = user.notebook.evaluate("int(ex.tuning.trials['speedup'].dropna().reset_index(drop=True).idxmin())")
    user.changes_state(lambda: points.nth(slowest).click(force=True))
    assert user.notebook.evaluate(
        "any(ex.tuning.schedule(n).steps == ex.schedule.steps for n in ex.tuning.trials.index)"
    )


def test_a_partition_shows_its_owners_and_the_host_takes_steps(user):
    user.opens("explore()")
    user.root.get_by_role("button", name="Accelerator").click()
    refused = user.root.locator('tr[data-tensor="conv2"]')
    expect(refused).to_contain_text("its output is uint8")
    expect(user.root.locator('tr[data-tensor="padded"]')).to_contain_text("s ✓")
    owned, own = (user.root.locator(f'.ls-node[data-stage="{name}"]') for name in ("conv1_sum", "pixels"))
    assert len({each.evaluate("node => getComputedStyle(node).backgroundColor") for each in (owned, own)}) == 2
    owned.click()
    expect(user.root.locator(".ls-heading")).to_have_text("Region dla_0")
    user.looks("partition")
    user.picks("conv2_biased")
    expect(user.root.locator(".ls-step-list")).to_contain_text("On the host: the check of the pattern conv refused")
    user.takes("more", "inline")
    user.changes_state(user.root.get_by_role("button", name="Auto-schedule").click)
    expect(user.nest).to_contain_text("conv1 = dla_0(")
    expect(user.root.locator(".ls-status")).to_contain_text("s ✓")
    user.notebook.command("apputils:change-theme", theme="JupyterLab Dark")
    user.looks("partition-dark")
    user.notebook.command("apputils:change-theme", theme="JupyterLab Light")


def test_a_lesson_is_run_and_its_exercise_solved_by_its_hints(user):
    user.notebook = user.lab.open_file(user.page, "03-inlining.ipynb")
    user.notebook.command("notebook:run-all-cells")
    user.root = user.page.locator(".ls-explorer", has_text="One copy")
    user.nest, panel = user.root.locator(".ls-nest"), user.root.locator(".ls-exercise")
    expect(panel).to_contain_text("No scratch memory 2.2 MB")
    expect(panel.get_by_role("button", name="Solution")).to_have_count(0)
    for label in ("Hint", "Next hint", "Next hint"):
        count = panel.locator(".ls-given-hints li").count()
        panel.get_by_role("button", name=label, exact=True).click()
        expect(panel.locator(".ls-given-hints li")).to_have_count(count + 1)
    for stage in ("grouped", "swapped"):
        user.picks(stage)
        user.takes("more", "inline")
    expect(panel.locator("li.ls-good")).to_have_count(2)
    expect(panel).not_to_contain_text("Solved")
    user.looks("exercise")
    user.changes_state(panel.get_by_role("button", name="Solution").click)
    expect(panel).to_contain_text("✓ Solved")
    expect(user.page.locator(".jp-RenderedText[data-mime-type='application/vnd.jupyter.stderr']")).to_have_count(0)


def test_the_passes_are_stepped_through_from_the_nest_to_the_c(user):
    def places():
        return user.root.evaluate("""root => [...root.querySelectorAll(".ls-stops button, .ls-source")].map((each) => {
            const [box, frame] = [each.getBoundingClientRect(), root.getBoundingClientRect()];
            return [box.x - frame.x, box.y - frame.y, box.width].map(Math.round);
        })""")

    user.opens("explore(ls.Schedule(workloads.matmul(10, 30, 8)).split('C', 'j', 4).unroll('C', 'k'), baseline=False)")
    user.waits_for_timings()
    user.notebook.evaluate("(gate := __import__('threading').Event()) and None")
    held = "lambda *given, real=passes.nests_by_pass: gate.wait(60) and real(*given)"
    user.notebook.evaluate(f"exec('from loopscope_explorer.panels import passes; passes.nests_by_pass = {held}')")
    user.shows("Passes")
    name, stops = user.root.locator(".ls-pass-name"), user.root.get_by_role("toolbar", name="Passes")
    expect(user.root.locator(".ls-passes")).to_contain_text("Working it out")
    before = places()
    user.notebook.evaluate("gate.set()")
    expect(user.nest).to_contain_text("unrolled for k in range(8):")
    assert places() == before
    stops.get_by_label("Next pass").dblclick()
    expect(name).to_have_text("share_repeated_nests changes nothing in this nest")
    stops.get_by_label("unroll_loops").click()
    expect(user.nest.locator(".ls-removed").first).to_contain_text("unrolled for k")
    expect(user.root.locator(".ls-pass-about pre")).to_contain_text(["unrolled for i", "# i = 0"])
    assert places() == before
    user.page.keyboard.press("ArrowLeft")
    expect(name).to_contain_text("match_intrinsics")
    user.page.keyboard.press("ArrowLeft")
    expect(name).to_contain_text("peel_edges")
    user.picks("C", "i")
    user.page.keyboard.press("[")
    expect(name).to_contain_text(re.compile(r"trim_loops \d+ lines? added"))
    expect(user.nest.locator(".ls-picked")).to_contain_text("for i in range(10):")
    user.looks("passes")
    for key in "]]]]]]]":
        user.page.keyboard.press(key)
    expect(user.root.locator(".ls-listing .ls-picked").first).to_be_visible()
    expect(stops.get_by_label("Next pass")).to_have_attribute("aria-disabled", "true")
    user.notebook.evaluate("ex._page._receive(None, {'action': 'use_target', 'kind': 'cuda'}, [])")
    stops.get_by_label("size_launches").click()
    expect(user.root.locator(".ls-passes .ls-notice")).to_contain_text("C is not bound to the GPU yet")
    user.looks("passes-refused")


def test_the_page_works_though_a_tab_is_broken_or_slow_to_load(user):
    setup = """from loopscope_explorer import resources, widget
broken = {"tabs/cache.js": "import { x } from \\"./nothing.js\\";", "tabs/sweep.js": "export default () => null.x;"}
broken["tabs/launch.js"] = "await new Promise((done) => setTimeout(done, 2500));"  # longer than anywidget waits
real = resources.page_file
resources.page_file = lambda name: broken.get(name) or real(name)
widget.Page._esm = resources.script.__wrapped__()"""
    user.opens(f"exec({setup!r}) or explore(workloads.matmul(4, 5, 6), baseline=False)")
    for tab, reason in [("Cache", "no such module: tabs/cache.js → tabs/nothing.js"), ("Sweep", "tabs/sweep.js:1")]:
        user.shows(tab)
        expect(user.root.locator(".ls-tab .ls-notice")).to_contain_text(reason)
    user.shows("History")
    expect(user.root.locator(".ls-history")).to_contain_text("no steps")
