"""A model's one schedule, sweeps and tuning, as someone who clicks in JupyterLab meets them."""

import re

from playwright.sync_api import expect

from explorer.test_models import small_model
from loopscope_explorer.state.storage import saved_schedule

NAN = re.compile(r"\b(nan|inf)\b", re.IGNORECASE)
STEPS = "[str(step) for step in ex.workbench.session.outermost.current.schedule.steps]"
# However slowly the test clicks, Stop comes before the search's first timing.
SLOW_START = """
import time
from loopscope.tuning.stations import Here

def compile(self, schedules, seconds, stop, honest=Here.compile):
    while not stop.is_set():
        time.sleep(0.02)
    return honest(self, schedules, seconds, stop)

Here.compile = compile
"""


def clicks(user, name):
    user.root.get_by_role("button", name=name, exact=True).click()


def uses_tool(user, name):
    user.root.locator(".ls-toolbar").get_by_role("button", name=name, exact=True).click()


def test_a_models_groups_are_views_of_its_one_schedule(user, tmp_path):
    records, saved = (str(tmp_path / name) for name in ("records.jsonl", "saved.json"))
    user.opens(f"explore({small_model(tmp_path)!r}, ls.target(threads=1), False, records={records!r})")
    tab, title, twice = (user.root.locator(each) for each in (".ls-tab", ".ls-title", '[data-group="d"]'))
    user.shows("Groups")
    expect(tab).to_contain_text("4 groups, 3 of them distinct")
    expect(twice).to_contain_text("no steps")
    user.looks("model-plain")
    user.changes_state(lambda: clicks(user, "Schedule all groups"))
    expect(user.root).to_contain_text("records.jsonl has no record")
    expect(tab).to_contain_text("together they take")
    shares = [float(each) for each in re.findall(r"([\d.]+)%", user.root.locator(".ls-groups").inner_text())]
    assert shares == sorted(shares, reverse=True) and abs(sum(shares) - 100) < 0.3
    expect(twice).to_contain_text("2 times")
    twice.get_by_role("button", name="conv2d → relu").click()
    expect(user.root.locator(".ls-fusion")).to_contain_text("Fused, it is")
    user.looks("model")

    # What is done in a group is in the model at once, and in its file.
    user.root.get_by_label("Try vectors").click()
    expect(title).to_contain_text("conv2d + relu, 2 times: d[")
    user.splits("d", "rx", 3)
    steps = user.notebook.evaluate(STEPS)
    assert steps[-2:] == ['split("d", "rx", 3)', 'split("f", "rx", 3)']
    user.notebook.evaluate(f"ex.save({saved!r})")
    assert list(map(str, saved_schedule(saved).steps)) == steps
    user.root.get_by_label("Back to the whole").click()
    expect(twice).to_contain_text("your steps")
    user.changes_state(lambda: uses_tool(user, "Undo"))
    expect(twice).to_contain_text(re.compile("2 times.*vectors"))
    user.changes_state(lambda: uses_tool(user, "Redo"))

    # Those steps stay with the CPU.
    target = user.root.get_by_label("Target")
    on_cpu = target.locator("option:checked").inner_text()
    target.select_option(label=target.locator("option", has_text=re.compile("opencl", re.I)).first.inner_text())
    expect(user.root).to_contain_text("Your steps for cpu are kept")
    expect(twice).to_contain_text("no steps")
    user.looks("model-opencl")
    target.select_option(label=on_cpu)
    expect(twice).to_contain_text("your steps")

    # A sweep of the model times one group.
    user.shows("Sweep")
    user.root.get_by_label("First factor").select_option(label=f"d: rx in step {len(steps) - 1}, now 3")
    user.root.get_by_label("Values of rx").fill("1 2")
    clicks(user, "Start the sweep")
    expect(tab).to_contain_text("2 of 2")
    expect(tab).to_contain_text("of this group alone")
    expect(user.root.get_by_label("Values of rx")).to_have_value("1 2")
    user.looks("model-sweep")
    if user.screenshots:
        user.notebook.command("apputils:change-theme", theme="JupyterLab Dark")
        for width, height in ((1920, 1080), (1280, 720)):
            user.page.set_viewport_size({"width": width, "height": height})
            user.looks(f"model-sweep-dark-{height}")
        user.notebook.command("apputils:change-theme", theme="JupyterLab Light")
    user.root.get_by_label("Back to the whole").click()

    # Tune goes on from the user's steps, and an edit afterwards leaves what it found.
    uses_tool(user, "Tune")
    gained = "ex.tuning is not None and 'd' in ex.tuning.tasks.index and bool(ex.tuning.tasks.speedup['d'] > 1.2)"
    while not user.notebook.evaluate(gained):
        expect(user.root.get_by_role("button", name="Stop tuning")).to_be_visible()
        user.page.wait_for_timeout(300)
    user.changes_state(lambda: clicks(user, "Stop tuning"))
    first = "next(str(row.trial.schedule.steps[-1]) for row in ex.tuning.rows if row.task == 'd')"
    assert user.notebook.evaluate(first) == 'split("d", "rx", 3)'
    user.shows("Groups")
    expect(twice).to_contain_text("✓")
    expect(twice).not_to_contain_text("your steps")
    tuned = [step for step in user.notebook.evaluate(STEPS) if '("d"' in step]
    user.root.locator('[data-group="y"]').get_by_role("button", name="open").click()
    expect(title).to_contain_text("softmax")
    user.changes_state(lambda: uses_tool(user, "Undo"))
    assert [step for step in user.notebook.evaluate(STEPS) if '("d"' in step] == tuned
    user.root.get_by_label("Back to the whole").click()
    uses_tool(user, "Auto-schedule")
    expect(user.root).to_contain_text("from the records in")
    user.looks("model-records")


def test_typed_factors_branches_and_a_search_that_is_stopped_at_once(user, tmp_path):
    steps = "ls.Schedule(workloads.blur(32, 32)).split('rows', 'x', 8).split('blurred', 'x', 4)"
    many = (
        f"__import__('functools').reduce(lambda s, _: s.reorder('rows', *s.loops('rows')[1::-1]), range(34), {steps})"
    )
    user.opens(f"explore({many}, ls.target(threads=1), False)")
    tab = user.root.locator(".ls-tab")
    uses_tool(user, "Stop")
    user.shows("Sweep")
    factor, values = user.root.get_by_label("First factor"), user.root.get_by_label("Values of x")
    expect(factor.locator("option")).to_have_text(["rows: x in step 1, now 8", "blurred: x in step 2, now 4"])
    factor.select_option(index=1)
    values.fill("2, 99999999999")
    clicks(user, "Start the sweep")
    expect(tab).to_contain_text("99999999999 is too large; type a whole number from 1 to 2,147,483,648")
    values.fill("3, 5")
    user.shows("History")
    user.shows("Sweep")
    expect(values).to_have_value("3, 5")
    expect(factor.locator("option:checked")).to_contain_text("blurred")
    user.looks("sweep-form")

    user.shows("History")
    user.root.get_by_role("button", name="earlier").click()
    user.changes_state(user.root.locator('tr[data-state="2"] button').first.click)
    field = user.root.get_by_label("Factor of x in state 2", exact=True)
    field.fill("16")
    user.changes_state(lambda: field.press("Enter"))
    expect(user.root.get_by_label("Factor of x in state 37")).to_have_value("16")
    expect(field).to_have_value("4")

    user.shows("Tuning")
    user.notebook.evaluate(f"exec({SLOW_START!r}, {{}})")
    user.root.get_by_role("button", name="Start tuning").click()
    clicks(user, "Stop tuning")
    expect(tab).to_contain_text("Stopped before anything was timed")
    expect(user.root).not_to_contain_text(NAN)
    user.looks("tuning-stopped")

    user.notebook.evaluate(f"ex.save_report({str(tmp_path / 'report.html')!r})")
    with user.page.context.new_page() as report:
        report.goto((tmp_path / "report.html").as_uri())
        rows = report.locator("table tr")
        expect(rows.nth(3).locator("td")).to_contain_text(["37 (current)", "1", '↳ split("blurred", "x", 16)'])
        expect(rows.nth(4).locator("td").nth(2)).to_have_text('split("blurred", "x", 4)')
        expect(report.locator("table")).not_to_contain_text(NAN)
        if user.screenshots:
            report.screenshot(path=f"{user.screenshots}/report-branches.png")


def test_a_concatenation_is_filled_directly_by_a_click(user):
    user.opens("explore()")
    parts = "[ls.ops.exp(X := ls.placeholder((64, 64), name='X'), 'A'), ls.ops.relu(X, 'B')]"
    user.opens_instead(f"explore(ls.ops.concat({parts}, 1, 'C'))")
    user.picks("C")
    user.changes_state(user.root.get_by_role("button", name="fill directly").click)
    expect(user.nest).to_contain_text("C[i, j + 64] = maximum(X[i, j], 0.0)")
    user.waits_for_timings()
    assert user.notebook.evaluate("bool(ex.timings['correct'].all())")
    user.looks("filled-directly")
