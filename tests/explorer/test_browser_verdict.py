"""The Verdict tab and the nest's shading, in JupyterLab."""

from playwright.sync_api import expect

AGAIN = "ls.Schedule(workloads.softmax(32, 128)).compute_at('total', 'P', 'j')"


def test_the_verdict_shades_the_nest_and_its_advice_can_be_clicked(user):
    user.page.set_viewport_size({"width": 1280, "height": 720})
    user.opens(f"explore({AGAIN})")
    user.shows("Verdict")
    verdict = user.root.locator(".ls-why")
    expect(verdict).to_contain_text("Recomputation. Each element of total is computed 128 times.")
    expect(verdict).to_contain_text("of this machine's limit (an estimate)")
    expect(verdict.get_by_role("list", name="Evidence")).to_contain_text("Counted in the assembly")
    expect(user.nest.locator(".ls-line", has_text="+= weights[i, k]")).to_contain_text("%")
    advice = verdict.locator(".ls-why-advice").first
    place = advice.get_by_role("button").bounding_box()
    expect(advice).to_contain_text("× as fast")
    assert advice.get_by_role("button").bounding_box()["x"] == place["x"]
    assert advice.get_by_role("button").bounding_box()["height"] < 40
    user.looks("verdict")
    user.changes_state(advice.get_by_role("button", name="compute total once").click)
    expect(verdict).not_to_have_attribute("data-bound", "recomputation")
    if user.screenshots:
        user.waits_for_timings()
        user.page.set_viewport_size({"width": 1920, "height": 1080})
        user.looks("verdict-large")
        user.notebook.command("apputils:change-theme", theme="JupyterLab Dark")
        expect(user.page.locator("body")).to_have_attribute("data-jp-theme-light", "false")
        expect(user.page.locator("#jupyterlab-splash")).to_have_count(0)
        user.looks("verdict-dark-large")
        user.page.set_viewport_size({"width": 1280, "height": 720})
        user.looks("verdict-dark")
        user.notebook.command("apputils:change-theme", theme="JupyterLab Light")
        expect(user.page.locator("#jupyterlab-splash")).to_have_count(0)
