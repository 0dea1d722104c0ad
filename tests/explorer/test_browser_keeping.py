"""Work that outlives its kernel, and pages whose kernel is busy, gone or hard to hear. See docs/keeping.md."""

import base64
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil
import pytest
from nbconvert import HTMLExporter
from playwright.sync_api import expect

from explorer.users import IMPORTS, MATMUL, VIEWPORT, User

CONTINUE = "Continue where you left off"
EXERCISE = "explore(Exercise('No scratch', workloads.chained_reshapes(2, 4, 8, 8), [goals.no_scratch()]))"


def until(condition, page):
    end = time.monotonic() + 40
    while not (result := condition()):
        assert time.monotonic() < end
        page.wait_for_timeout(100)
    return result


def notebook_of(user):
    return user.lab.notebooks / user.page.evaluate("() => jupyterapp.shell.currentWidget.context.path")


def kept_files(notebook):
    return [json.loads(path.read_text()) for path in (notebook.parent / ".loopscope" / notebook.name).glob("*.json")]


def saved_outputs(user):
    user.notebook.command("docmanager:save")
    outputs = json.loads(notebook_of(user).read_text())["cells"][0]["outputs"]
    return {kind: "".join(value) for each in outputs for kind, value in each["data"].items()}


def restart(user):
    user.page.evaluate("() => jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    user.notebook.wait_for_kernel()


def reopen(user):
    """Closes the notebook and opens it again, which starts a new kernel."""
    name = notebook_of(user).name
    user.notebook.shut_down()
    user.notebook = user.lab.open_file(user.page, name)


def looks_in_both_themes(user, name):
    if not user.screenshots:
        return
    for theme, size in [("Dark", (1280, 720)), ("Dark", (1920, 1080)), ("Light", (1920, 1080)), ("Light", (1280, 720))]:
        user.notebook.command("apputils:change-theme", theme=f"JupyterLab {theme}")
        expect(user.page.locator("body")).to_have_attribute("data-jp-theme-name", f"JupyterLab {theme}")
        user.page.set_viewport_size({"width": size[0], "height": size[1]})
        expect(user.page.locator("#jupyterlab-splash")).to_have_count(0)
        user.page.wait_for_timeout(500)
        user.page.screenshot(path=f"{user.screenshots}/{name}-{theme.lower()}-{size[0]}.png")
    user.page.set_viewport_size(VIEWPORT)


def test_a_solved_exercise_outlives_a_kill_and_shows_without_a_kernel(user, tmp_path):
    user.opens(EXERCISE)
    page, notebook, banner = user.page, notebook_of(user), user.root.locator(".ls-silence")
    expect(user.root.locator(".ls-offer")).to_have_count(0)
    user.root.get_by_label("Target").select_option(label="cpu, 1 thread")
    user.picks("Y")
    user.takes("more", "inline")
    user.waits_for_timings()
    timings = "ex.timings[ex.timings['state'] == 1]['seconds'].tolist()"
    before, device = user.notebook.evaluate(timings), user.notebook.evaluate("ls.target(threads=1).device")
    expect(page.locator(".ls-saved")).to_be_hidden()
    until(lambda: "inline" in saved_outputs(user)["image/svg+xml"], page)
    until(lambda: user.notebook.evaluate("ex.page.keeper.saving.is_idle"), page)

    psutil.Process(user.notebook.evaluate("__import__('os').getpid()")).kill()
    page.locator(".jp-Dialog").get_by_role("button").last.click()
    expect(banner).to_contain_text("kernel has stopped or restarted")
    user.root.get_by_role("button", name="Undo").click()
    expect(banner).to_contain_text("That click did nothing")
    looks_in_both_themes(user, "gone")
    user.notebook.wait_for_kernel()

    reopen(user)
    expect(page.locator(".ls-saved")).to_contain_text("Z[i0, i1, i2, i3] = X[i0, i1, i2, i3]")
    expect(page.locator(".ls-saved")).to_be_visible()
    expect(page.locator(".jp-RenderedSVG img")).to_be_visible()
    expect(page.get_by_text("model not found")).to_be_attached()
    expect(page.get_by_text("model not found")).to_be_hidden()
    looks_in_both_themes(user, "saved")
    html, _ = HTMLExporter().from_filename(str(notebook))
    assert "Z[i0, i1, i2, i3] = X[i0, i1, i2, i3]" in html
    [image] = re.findall(r'<img[^>]* src="data:image/svg\+xml;base64,([^"]+)"', html)
    assert ">inline<" in base64.b64decode(image).decode()

    user.notebook.run(0)  # an offer that is not taken must still be there the next time
    expect(user.root.get_by_role("button", name=CONTINUE)).to_be_visible()
    assert user.notebook.evaluate("ex.wait(120) and len(ex.schedule.steps)") == 0
    user.notebook.run(0)
    expect(user.root.locator(".ls-offer")).to_contain_text(re.compile(r"No scratch: 1 step, .*s on cpu"))
    looks_in_both_themes(user, "offer")
    user.changes_state(user.root.get_by_role("button", name=CONTINUE).click)
    expect(user.root.locator(".ls-exercise")).to_contain_text("Solved")
    expect(user.root.locator(".ls-offer")).to_have_count(0)
    assert user.notebook.evaluate("ex.workbench.session.target.device") == device
    assert user.notebook.evaluate(timings) == before
    user.splits("Z", "i3", 4)
    until(lambda: [len(each["states"]) for each in kept_files(notebook)] == [3], page)

    user.notebook.evaluate(f"ex.save({str(tmp_path / 'history.json')!r})")
    user.opens_instead(f"explore({str(tmp_path / 'history.json')!r})")
    expect(user.root.get_by_label("Target").locator(":checked")).to_have_text("cpu, 1 thread")
    assert user.notebook.evaluate(timings) == before


def test_the_gallery_two_cells_and_a_folder_that_cannot_be_written(user):
    small = "made.append(explore(workloads.matmul(8, 8, 8), baseline=False)); made[-1]"
    user.notebook = user.lab.open(user.page, f"{IMPORTS}made = [explore(baseline=False)]; made[0]", small, small)
    user.page.set_viewport_size({"width": 1280, "height": 2400})
    notebook, others = notebook_of(user), [User(user.lab, user.page, None) for _ in range(3)]
    for cell, other in enumerate(others):
        other.root = user.page.locator(".jp-Cell").nth(cell).locator(".ls-explorer")
        other.nest = other.root.locator(".ls-nest")
    gallery, first, second = others
    user.notebook.run(0)
    gallery.root.get_by_role("button", name="Chained reshapes").click()
    gallery.splits("Z", "i3", 4)
    for cell, other, factor in [(1, first, 2), (2, second, 4)]:
        user.notebook.run(cell)
        other.splits("C", "i", factor)
        expect(other.root.locator(".ls-offer")).to_have_count(0)
    until(lambda: len(kept_files(notebook)) == 3, user.page)
    restart(user)

    for cell, other, line in [
        (0, gallery, "i3_inner in range(4)"),
        (2, second, "i_inner in range(4)"),
        (1, first, "i_inner in range(2)"),
    ]:
        user.notebook.run(cell)
        expect(other.root.locator(".ls-gone")).to_have_count(0)
        other.root.get_by_role("button", name=CONTINUE).click()
        expect(other.nest).to_contain_text(line)

    shelf = notebook.parent / ".loopscope" / notebook.name
    until(lambda: user.notebook.evaluate("all(each.page.keeper.saving.is_idle for each in made)"), user.page)
    shutil.rmtree(shelf)
    shelf.write_text("")  # which stops root too, as permissions would not
    first.splits("C", "j", 2)
    expect(first.root.locator(".ls-notices")).to_contain_text("Your work is not being kept")
    shelf.unlink()
    first.splits("C", "k", 2)
    expect(first.root.locator(".ls-notices")).not_to_contain_text("not being kept")


# The two seconds that anywidget gives the next widget to load are over at once.
TOO_SLOW = """() => {
    const timeout = AbortSignal.timeout;
    AbortSignal.timeout = () => {
        AbortSignal.timeout = timeout;
        const timer = new AbortController();
        queueMicrotask(() => timer.abort());
        return timer.signal;
    };
}"""
REFUSAL = """async (id) => {
    const renderer = jupyterapp.shell.currentWidget.content.widgets[0].outputArea.widgets[0].widgets[1];
    const widget = await (await renderer._manager.promise).get_model(id);
    return widget._handle_comm_msg({content: {data: {}}}).catch(String);
}"""

# After the next reload, a browser that is late to wake JupyterLab's search for a widget, until the widgets are back.
LATE_TIMER = """if (sessionStorage.late) {
    delete sessionStorage.late;
    const wait = setTimeout;
    const areBack = () => document.getElementById("loopscope_explorer.widget.Page");
    const wake = (sleeper) => (areBack() ? wait(sleeper, 2100) : wait(wake, 50, sleeper));
    window.setTimeout = (sleeper, delay, ...more) =>
        delay === 100 && new Error().stack.includes("get_model") ? wake(sleeper) : wait(sleeper, delay, ...more);
}"""


def test_a_page_that_loads_slowly_still_repaints_and_saves_after_a_reload(user):
    errors = []
    user.notebook = user.lab.open(user.page, f"{IMPORTS}ex = {MATMUL}; ex")
    user.page.on("console", note := lambda message: errors.append(message.text))
    user.page.evaluate(TOO_SLOW)
    user.notebook.run(0)
    user.splits("C", "i", 7)
    user.sees_points(2)
    assert "Failed to initialize model" in user.page.evaluate(REFUSAL, user.notebook.evaluate("ex.page.model_id"))

    user.notebook.command("docmanager:save")
    user.page.add_init_script(LATE_TIMER)
    user.page.evaluate("sessionStorage.late = 'yes'")
    user.page.reload()
    user.notebook.wait_for_kernel()
    user.splits("C", "j", 5)
    until(lambda: [each for each in errors if "widget model not found" in each], user.page)
    user.page.remove_listener("console", note)
    expect(user.page.locator(".ls-explorer")).to_have_count(1)
    expect(user.root).to_be_visible()
    until(lambda: "j_inner" in saved_outputs(user)["text/html"], user.page)


# Like Colab, this kernel drops what its other threads send.
NO_THREADS = """
import threading
session, dropped = get_ipython().kernel.session, []
def send(stream, message, *more, send=session.send, **options):
    kind = message if isinstance(message, str) else message["msg_type"]
    if kind in ("comm_msg", "update_display_data") and threading.current_thread() is not threading.main_thread():
        return dropped.append(kind)
    return send(stream, message, *more, **options)
session.send = send
"""


def test_results_arrive_where_threads_cannot_send_and_a_busy_kernel_says_so(user, tmp_path):
    user.notebook = user.lab.open(user.page, NO_THREADS, f"{IMPORTS}ex = {MATMUL}; ex")
    user.notebook.run(0)
    user.notebook.run(1)
    expect(user.root.locator(".ls-status")).to_contain_text("s ✓")
    user.splits("C", "i", 7)
    expect(user.root.locator(".ls-plot .scatterlayer .point")).to_have_count(2)
    expect(user.page.locator(".ls-saved")).to_contain_text(re.compile("after 1 step: .*s ✓"))
    assert set(user.notebook.evaluate("dropped")) == {"comm_msg", "update_display_data"}

    gate, banner = tmp_path / "gate", user.root.locator(".ls-silence")
    code = f"import os, time\nwhile not os.path.exists({str(gate)!r}): time.sleep(0.05)"
    kernel = "jupyterapp.shell.currentWidget.sessionContext.session.kernel"
    user.page.evaluate(f"(code) => {{ {kernel}.requestExecute({{code}}); }}", code)
    user.root.get_by_role("button", name="Undo").click()
    expect(banner).to_contain_text("Python is busy, probably with a cell. Your click is waiting.")
    user.root.get_by_role("button", name="Export").click()
    user.root.get_by_role("menuitem", name="Python").click()
    expect(banner).to_contain_text("Your 2 clicks are waiting")
    looks_in_both_themes(user, "busy")
    with user.page.expect_download():
        gate.touch()
    expect(banner).to_have_count(0)
    expect(user.nest).not_to_contain_text("i_inner")


MARIMO = f"""import marimo

app = marimo.App(width="full")


@app.cell
def _():
    from loopscope_explorer import explore, workloads

    {MATMUL}
    return
"""


@contextmanager
def marimo_serving(notebook):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings = notebook.with_name(".marimo.toml")
    settings.write_text("[runtime]\nauto_instantiate = true\n")
    private = {f"XDG_{kind}_HOME": str(notebook.parent / kind) for kind in ("CONFIG", "STATE")}
    command = ["edit", notebook.name, "--headless", "--no-token", "--skip-update-check", "--host=127.0.0.1"]
    server = psutil.Popen(
        [sys.executable, "-m", "marimo", *command, f"--port={port}"],
        cwd=notebook.parent,
        env=os.environ | private,
        stdin=subprocess.DEVNULL,
    )
    try:
        while server.poll() is None:
            with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
                break
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}"
    finally:
        for process in [*server.children(recursive=True), server]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        server.wait()


def test_in_marimo(browser, tmp_path, request):
    notebook = tmp_path / "lesson.py"
    notebook.write_text(MARIMO)
    with marimo_serving(notebook) as url, browser.new_context(viewport=VIEWPORT) as context:
        context.route(lambda address: not address.startswith((url, "blob:")), lambda route: route.abort())
        user = User(None, context.new_page(), request.config.getoption("--screenshots"))
        user.page.goto(url)
        user.splits("C", "i", 7)
        expect(user.root.locator(".ls-status")).to_contain_text("s ✓")
        expect(user.root.locator(".ls-plot .scatterlayer .point")).to_have_count(2)
        user.looks("marimo")
        plot = user.root.locator(".ls-plot").bounding_box()
        for layer in user.root.locator(".ls-plot .main-svg").all():
            assert layer.bounding_box()["y"] == pytest.approx(plot["y"], abs=2)
        user.root.get_by_role("button", name="Export").click()
        with user.page.expect_download() as started:
            user.root.get_by_role("menuitem", name="Python").click()
        assert 'split("C", "i", 7)' in started.value.path().read_text()

        until(lambda: kept_files(notebook), user.page)
        user.page.locator(".cm-content").first.press("Control+Enter")
        user.changes_state(user.root.get_by_role("button", name=CONTINUE).click)
        expect(user.nest).to_contain_text("for i_inner in range(7):")
