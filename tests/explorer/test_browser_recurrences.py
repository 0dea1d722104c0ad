"""Scans and traced functions, in JupyterLab."""

from playwright.sync_api import expect


def test_a_scan_is_skewed_into_a_wavefront_by_clicks(user):
    user.opens("explore()")
    user.looks("gallery")
    user.root.get_by_role("button", name="Smith-Waterman").click()
    user.shows("Dependences")
    carriers = user.root.locator(".ls-reads tbody td:last-child")
    expect(carriers).to_have_text(["i", "i", "j"])
    user.picks("H", "j")
    expect(user.root.locator(".ls-steps")).to_contain_text("H reads H[i, j - 1], at the distance (0, 1)")
    user.looks("dependences")

    user.takes("skew by i", "1×")
    user.picks("H", "j")
    user.takes("move", "↑ above i")
    expect(carriers).to_have_text(["j", "j", "j"])
    user.picks("H", "i")
    user.changes_state(user.root.get_by_role("button", name="vectorize", exact=True).click)
    user.waits_for_timings()
    assert user.notebook.evaluate("bool(ex.timings['correct'].all())")
    expect(user.root.locator(".ls-dependences")).to_contain_text("No arrow joins two iterations of i")
    user.looks("wavefront")

    user.shows("Traversal")
    user.root.get_by_label("Position").fill("8")
    expect(user.root.locator(".ls-position")).to_contain_text("a wavefront with")
    user.looks("wavefront-traversal")


def test_a_traced_function_shows_its_lines_and_is_the_baseline(user):
    user.opens("explore()")
    user.opens_instead("explore(lambda x: (x - x.mean(1, keepdims=True)) * 2, data={'x': __import__('numpy').eye(99)})")
    expect(user.nest.locator(".ls-origin")).to_have_count(3)
    expect(user.nest.locator(".ls-origin").first).to_contain_text("# line 1: ex.close(); ex = explore(lambda x:")
    user.sees_points(1)
    expect(user.root.locator(".ls-plot .legend")).to_contain_text("<lambda>")
