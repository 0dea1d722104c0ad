"""How quickly the explorer answers in real JupyterLab, timed inside the page."""

import importlib.util
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from loopscope.inspection.text import format_seconds

from .browser import Lab, Notebook, chromium, find_chromium
from .figures import Figure, latency

_SETUP = """
import os, pathlib
cache = pathlib.Path("cache").absolute()  # an empty one, so that no kernel has been built before
os.environ |= {"LOOPSCOPE_CACHE": str(cache), "LOOPSCOPE_LOOK_AHEAD": "1"}
import loopscope as ls
from loopscope_explorer import explore, workloads
C = workloads.matmul(256, 256, 256)

def with_history(states):
    s = ls.Schedule(C)
    for number in range(states - 1):
        s = s.reorder("C", *("jk" if number % 2 else "kj"))
    return explore(s)
"""
_TUNED = "ex.close(); ex = explore(workloads.tuned_matmul(ls.Schedule(C))); ex"
_KERNELS_BUILT = "len(list(cache.glob('kernels/*/*')))"
_SPLITS = [("jo", 2), ("jo", 4), *(("io", n) for n in (2, 4, 6, 8)), *(("ko", n) for n in (2, 4, 6, 8, 16))]
# A timing that is marked as busy does not count.
_NEW_TIMING = "document.querySelector('[data-state]:not([data-state=\"{state}\"]) .ls-status .ls-good')"
# Resolves once the frame in which `ready` first holds has been painted. It waits for changes to the page, since asking
# at every frame would keep the browser at work, and so slow the compiler and disturb the timing that it waits for.
_TIMED = """async () => {{
    const [start, anywhere] = [performance.now(), {{subtree: true, childList: true, attributes: true}}];
    let changed;
    const observer = new MutationObserver(() => changed?.());
    observer.observe(document.body, anywhere);
    {act};
    while (!({ready})) await new Promise((resolve) => {{ changed = resolve; }});
    observer.disconnect();
    await new Promise(requestAnimationFrame);
    await new Promise((resolve) => setTimeout(resolve));
    return (performance.now() - start) / 1000;
}}"""
_PLOTLY_BYTES = 1 << 20


def _timed(page: Any, act: str, ready: str) -> float:
    return float(page.evaluate(_TIMED.format(act=act, ready=ready)))


def _clicks(notebook: Notebook, count: int) -> list[float]:
    """New steps, at a person's pace, while their timings are taken in the background."""
    page, samples = notebook.page, []
    for number in range(count):
        page.locator('.ls-nest [data-loop="i"]').first.click()
        field = page.get_by_label("split i by")
        field.wait_for()
        page.evaluate("([field, factor]) => { field.value = factor; }", [field.element_handle(), number + 3])
        submit = "document.querySelector('[aria-label=\"Apply split\"]').click()"
        samples.append(_timed(page, submit, "document.querySelector('.ls-nest [data-loop=i_inner]')"))
        page.wait_for_timeout(600)
        page.get_by_role("button", name="Undo").click()
        page.wait_for_timeout(300)
    return samples


def _steps_to_timings(notebook: Notebook, looking_ahead: bool) -> list[float]:
    """Clicks on the buttons that split a loop of the tuned matmul. Each is timed until its own timing is painted."""
    page, samples = notebook.page, []
    page.get_by_label("Look ahead", exact=True).set_checked(looking_ahead)
    ready = _NEW_TIMING.format(state=page.locator(".ls-toolbar [data-state]").get_attribute("data-state"))
    for loop, factor in _SPLITS:
        page.locator(f'.ls-nest [data-stage="C"][data-loop="{loop}"]').last.click()
        button = page.locator(f""".ls-group [data-python='s = s.split("C", "{loop}", {factor})']""")
        button.wait_for()
        notebook.evaluate("ex.wait()")
        if looking_ahead:
            button.hover(position={"x": 4, "y": 4})
            button.hover()
            button.locator(".ls-gain").wait_for()
        built = notebook.evaluate(_KERNELS_BUILT)
        page.wait_for_timeout(400)
        page.evaluate("(button) => { window.chosen = button; }", button.element_handle())
        samples.append(_timed(page, "chosen.click()", ready))
        if not looking_ahead and notebook.evaluate(_KERNELS_BUILT) == built:
            raise RuntimeError(f"splitting {loop} by {factor} did not build a new kernel")
        page.get_by_role("button", name="Undo").click()
        page.wait_for_timeout(300)
    return samples


def _timings_of_steps(notebook: Notebook, cell: int) -> Iterator[Figure]:
    for work, looking_ahead, goal in (
        ("click to checked timing, tuned matmul 256³", False, 0.2),
        ("  where it was looked ahead", True, 0.05),
    ):
        notebook.run(cell)
        notebook.page.wait_for_selector(".ls-plot .point")
        yield latency(work, _steps_to_timings(notebook, looking_ahead), goal)


def _measure(lab: Lab, page: Any) -> Iterator[Figure]:
    large_messages: list[int] = []

    def count(frame: Any) -> None:
        if len(frame) > _PLOTLY_BYTES:
            large_messages.append(len(frame))

    page.on("websocket", lambda connection: connection.on("framereceived", count))
    notebook = lab.open(
        page, _SETUP, "ex = explore(C); ex", *(f"ex.close(); ex = with_history({n}); ex" for n in (5, 500)), _TUNED
    )
    notebook.run(0)
    run = "jupyterapp.shell.currentWidget.content.activeCellIndex = 1; jupyterapp.commands.execute('notebook:run-cell')"
    yield latency(
        "explore(C) to a usable nest", [_timed(page, run, "document.querySelector('.ls-nest [data-loop]')")], 1.5
    )
    page.wait_for_selector(".ls-plot .point")
    medians = []
    for cell in (2, 3):
        notebook.run(cell)
        notebook.evaluate("ex.wait()")
        page.wait_for_selector(".ls-plot .point")
        samples = _clicks(notebook, 15)
        medians.append(statistics.median(samples))
        yield latency(f"click to repainted nest, {5 if cell == 2 else 500} states", samples, 0.1)
    measured = f"{medians[1] / medians[0]:.2f}×: {format_seconds(medians[1])} against {format_seconds(medians[0])}"
    yield Figure("  500 states against 5", measured, "1.25×", medians[1] <= 1.25 * medians[0])
    yield Figure(
        "plotly.js sent, for three explorers on a page", f"{len(large_messages)}×", "once", len(large_messages) == 1
    )
    yield from _timings_of_steps(notebook, 4)


def figures() -> Iterator[Figure]:
    executable = find_chromium()
    if not executable or not importlib.util.find_spec("playwright"):
        yield Figure("the page", "not run: it needs Chromium and playwright", "", None)
        return
    with tempfile.TemporaryDirectory() as folder, Lab(Path(folder)) as lab, chromium(executable) as browser:
        yield from _measure(lab, browser.new_page(viewport={"width": 1280, "height": 800}))
