"""Makes the README's picture from a real run: `.venv/bin/python assets/screenshot.py`. It needs Chromium."""

import tempfile
from pathlib import Path

from loopscope_explorer.benchmarks.browser import Lab, chromium, find_chromium

CELL = "from loopscope_explorer import explore, workloads\nex = explore(workloads.matmul(512, 512, 512))\nex"


def main() -> None:
    executable = find_chromium()
    if not executable:
        raise SystemExit("Chromium is not on PATH; install it first")
    with tempfile.TemporaryDirectory() as folder, Lab(Path(folder)) as lab, chromium(executable) as browser:
        page = browser.new_page(viewport={"width": 1480, "height": 1000}, device_scale_factor=1.5)
        notebook = lab.open(page, CELL)
        notebook.run(0)
        page.wait_for_selector(".ls-plot .point")
        hint = page.locator(".ls-hint button").first
        while hint.count():
            state = page.get_attribute(".ls-toolbar [data-state]", "data-state")
            hint.click()
            page.wait_for_selector(f'.ls-toolbar [data-state]:not([data-state="{state}"])')
            notebook.evaluate("ex.wait()")
        page.locator('.ls-nest [data-loop^="k"]').last.click()
        page.locator(".ls-source").evaluate("pane => { pane.scrollTop = pane.scrollHeight; }")
        page.mouse.move(0, 0)
        page.wait_for_timeout(1000)
        page.locator(".ls-explorer").screenshot(path=Path(__file__).with_name("explorer.png"))


if __name__ == "__main__":
    main()
