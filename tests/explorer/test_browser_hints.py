"""The end of the hints, in JupyterLab."""

import re

from playwright.sync_api import expect


def test_the_hints_end_by_pointing_to_the_rules_and_the_tuner(user):
    user.opens("explore(workloads.row_sums(256, 512), target=ls.target(threads=1))")
    last = user.root.locator(".ls-last-hint")
    for label in ("partial results, in vectors", "partial results, in a vector"):
        expect(last).to_have_count(0)
        user.changes_state(user.root.locator(".ls-hint").get_by_role("button", name=label).click)
    expect(last).to_contain_text("No hint is left")
    expect(last.get_by_role("button")).to_have_text(["schedule by the rules", "search from here"])
    expect(last).to_contain_text(re.compile(r"runs at about \d+% of"))
    user.looks("last-hint")
    user.changes_state(last.get_by_role("button", name="schedule by the rules").click)
    rules = "ls.auto_schedule(ex.schedule, ls.target(threads=1))"
    assert user.notebook.evaluate(f"ex.schedule.steps == {rules}.steps")
