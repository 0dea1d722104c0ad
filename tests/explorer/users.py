"""Someone who uses the explorer in a browser. The fixture `user` in `conftest.py` gives one."""

from pathlib import Path

from playwright.sync_api import expect

expect.set_options(timeout=60_000)
IMPORTS = "import loopscope as ls; from loopscope_explorer import Exercise, explore, goals, workloads; "
IMPORTS += "import loopscope.measure.turns as turns; turns._MOST_SECONDS = 0; "  # one round for each ratio, to be quick
VIEWPORT = {"width": 1280, "height": 900}
MATMUL = "explore(workloads.matmul(192, 128, 64))"
SPLIT = "explore(ls.Schedule(workloads.matmul(192, 128, 64)).split('C', 'j', 8).split('C', 'i', 4))"


class User:
    def __init__(self, lab, page, screenshots):
        self.lab, self.page, self.screenshots = lab, page, screenshots
        self.root = page.locator(".ls-explorer").first
        self.nest = self.root.locator(".ls-nest")

    def opens(self, call):
        self.notebook = self.lab.open(self.page, f"{IMPORTS}ex = {call}; ex", "")
        self.notebook.run(0)
        expect(self.root).to_be_visible()

    def opens_instead(self, call):
        """In the same cell and kernel, which saves starting another."""
        before = self.root.element_handle()
        edit = "(code) => jupyterapp.shell.currentWidget.model.cells.get(0).sharedModel.setSource(code)"
        self.page.evaluate(edit, f"ex.close(); ex = {call}; ex")
        self.notebook.run(0)
        before.wait_for_element_state("hidden")
        expect(self.root).to_be_visible()

    def picks(self, stage, *loops):
        for place, loop in enumerate(loops):
            self.nest.locator(f'[data-stage="{stage}"][data-loop="{loop}"]').last.click(
                modifiers=["Shift"] * (place > 0)
            )
            expect(self.root.locator(".ls-heading")).to_contain_text(f"{', '.join(loops[: place + 1])} of {stage}")
        if not loops:
            self.root.locator(f'.ls-node[data-stage="{stage}"]').click()
            expect(self.root.locator(".ls-heading")).to_have_text(f"Stage {stage}")

    def changes_state(self, action):
        toolbar = self.root.locator(".ls-toolbar [data-state]")
        before = toolbar.get_attribute("data-state")
        action()
        expect(toolbar).not_to_have_attribute("data-state", before)

    def takes(self, group, label):
        choice = self.root.get_by_role("group", name=group, exact=True).get_by_role("button", name=label, exact=True)
        self.changes_state(choice.click)

    def splits(self, stage, loop, factor):
        self.picks(stage, loop)
        self.root.get_by_label(f"split {loop} by").fill(str(factor))
        self.changes_state(self.root.get_by_label("Apply split").click)

    def shows(self, tab):
        """The one way to open a tab, or a view of the code."""
        self.root.get_by_role("tab", name=tab, exact=True).click()
        expect(self.root.get_by_role("tab", name=tab, exact=True)).to_have_attribute("aria-selected", "true")

    def sees_points(self, count):
        self.waits_for_timings()
        expect(self.root.locator(".ls-plot .scatterlayer .point")).to_have_count(count)

    def waits_for_timings(self):
        """Until then, points come and move: a count might hold for only a moment, and a click might miss."""
        # The browser's GPU cannot answer while Python waits, so it waits in short spells.
        assert any(self.notebook.evaluate("ex.wait(0.2)") for _ in range(600))

    def looks(self, name):
        assert self.root.evaluate("root => root.scrollWidth <= root.clientWidth + 1")
        if self.screenshots:
            self.page.wait_for_timeout(500)
            self.page.screenshot(path=Path(self.screenshots) / f"{name}.png")
