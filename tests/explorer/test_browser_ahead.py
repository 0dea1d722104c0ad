"""Looking ahead, in real JupyterLab."""

from playwright.sync_api import expect

BOXES = "buttons => buttons.map(each => JSON.stringify(each.getBoundingClientRect()))"
# Kernels are really built, run and checked. Only their seconds are made up, so that the gains are known.
KNOWN_TIMES = """
import dataclasses, time
from loopscope_explorer.state import measurements
honest, held = measurements.measure, [True]
def measure(problem, plan, steps, target, **options):
    while steps and held and not options["cancel"].is_set():
        time.sleep(0.01)
    kinds = " ".join(step.kind for step in steps)
    seconds = {"split vectorize": 0.001, "parallel": 0.002, "fuse": 0.008}.get(kinds, 0.004)
    m = honest(problem, plan, steps, target, repeats=1, **options)
    return dataclasses.replace(m, samples=(seconds,) * len(m.samples), disturbed=False)
measurements.measure = measure
"""


def test_gains_arrive_on_buttons_that_stay_in_place(user):
    user.opens(f"exec({KNOWN_TIMES!r}) or explore(workloads.transpose(4, 8), baseline=False)")
    root, switch = user.root, user.root.get_by_label("Look ahead", exact=True)
    user.picks("T", "i")
    user.waits_for_timings()
    switch.click()
    expect(root.locator(".ls-with-gains")).to_be_visible()
    root.get_by_label("Stop looking ahead").click()
    expect(root.locator(".ls-progress")).to_have_text("stopped")
    assert user.notebook.evaluate("ex.workbench.lookout.idle.wait(30)")

    buttons = root.locator(".ls-group .ls-step, .ls-group input, .ls-ahead input")
    places = buttons.evaluate_all(BOXES)
    expect(root.locator(".ls-gain")).to_have_count(0)
    user.notebook.evaluate("held.clear()")
    root.get_by_role("button", name="Measure", exact=True).click()
    expect(root.locator(".ls-pairs .ls-gain")).to_have_text("4.0× as fast")
    expect(root.get_by_label("Stop looking ahead")).to_be_hidden()
    assert buttons.evaluate_all(BOXES) == places
    for step, mark in (("parallel", "2.0×"), ("fuse", "0.50×"), ("unroll", "≈"), ("split", "≈+")):
        expect(root.locator(f'.ls-group [data-python^="s = s.{step}"] .ls-gain').first).to_have_text(mark)
    assert user.notebook.evaluate("[len(set(ex.timings.state)), len(ex.workbench.session.history.states)]") == [1, 1]

    split = root.locator('.ls-group [data-python^="s = s.split"]').first
    split.hover(position={"x": 3, "y": 3})
    split.hover()
    expect(root.locator(".ls-explanation")).to_contain_text("about the same, 4.00 ms ✓. It pays only together with")
    user.looks("ahead")
    root.get_by_role("button", name="1 pair").click()
    expect(root.locator(".ls-pairs .ls-step")).to_be_in_viewport()

    # From here on nothing can be measured, so the click's timing must be the one that was taken ahead.
    user.notebook.evaluate("setattr(measurements, 'measure', None)")
    user.changes_state(root.locator(".ls-pairs .ls-step").click)
    expect(root.locator(".ls-status .ls-time")).to_have_text("1.00 ms ✓")
    switch.click()
    expect(root.locator(".ls-gain")).to_have_count(0)
