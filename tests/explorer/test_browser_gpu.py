"""The browser's own GPU as a target, and the pages that are exported for it. Chromium's SwiftShader stands in."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

import loopscope as ls
from gpu_cases import CASES, pipelined_case, random_case, recurrent_case
from loopscope_explorer import workloads
from targets.test_webgpu import WGSL_CASES

NO_GPU_PACKAGE = "__import__('sys').modules.update(wgpu=None, pyopencl=None, cuda=None) or "
TIMINGS = "ex.timings[['device', 'status']].values.tolist()"
ANY_BROWSER = ls.Target("webgpu", 1, number=99)  # no machine has this one, so the least limits apply
SOFTWARE = "WebGPU in the browser, in software on the CPU"


def clicks(user, name):
    user.root.get_by_role("button", name=name, exact=True).click()


def test_binding_two_loops_puts_a_checked_point_from_the_browser_beside_the_cpus(user, tmp_path):
    user.opens(f"{NO_GPU_PACKAGE}explore(workloads.matmul(96, 64, 32), baseline=False)")
    user.sees_points(1)
    user.root.get_by_label("Target").select_option(label="This browser's GPU")
    expect(user.root.locator(".ls-notice")).to_contain_text("not bound to the GPU yet")
    for loop, axis in (("i", "blockIdx.x"), ("j", "threadIdx.x")):
        user.picks("C", loop)
        user.takes("bind to", axis)
    expect(user.root.locator(".ls-status")).to_contain_text("✓")
    user.waits_for_timings()
    devices = {device for device, status in user.notebook.evaluate(TIMINGS) if status == "ok"}
    assert len(devices) == 2 and sum(each.endswith(SOFTWARE) for each in devices) == 1
    expect(user.root.locator(".ls-plot .legend")).to_contain_text("swiftshader", ignore_case=True)
    user.looks("browser-gpu")

    user.root.get_by_role("button", name="Export ▾").click()
    with user.page.expect_download() as download:
        user.root.get_by_role("menuitem", name="Web page that runs it").click()
    assert download.value.suggested_filename == "kernel.html"

    user.notebook.evaluate(f"ex.save({str(tmp_path / 'kept.json')!r})")
    user.opens_instead(f"explore({str(tmp_path / 'kept.json')!r}, baseline=False)")
    expect(user.root.get_by_label("Target").locator("option:checked")).to_contain_text(SOFTWARE)
    expect(user.root.locator(".ls-status")).to_contain_text("✓")


def test_sweep_and_tune_run_on_it_and_large_results_arrive_whole(user):
    user.opens("explore(ls.Schedule(workloads.elementwise_chain(3_000_001)).map_to_gpu(), 'browser')")
    expect(user.root.locator(".ls-status")).to_contain_text("✓")
    user.opens_instead("explore(ls.Schedule(workloads.matmul(64, 64, 64)).map_to_gpu(), 'browser')")
    expect(user.root.locator(".ls-status")).to_contain_text("✓")
    act = "__import__('loopscope_explorer.state.actions', fromlist='perform').perform(ex.workbench, {})"
    user.notebook.evaluate(act.format("'sweep', factors=[{'place': 1, 'loop': 'block', 'values': '32 64'}]"))
    user.waits_for_timings()
    assert user.notebook.evaluate("[m.status for m in ex.workbench.session.sweeps[0].results.values()]") == ["ok"] * 2
    user.notebook.evaluate(act.format("'tune', seconds='8'"))
    user.waits_for_timings()
    assert user.notebook.evaluate("list(ex.tuning.trials['status'])").count("ok") >= 2
    with pytest.raises(RuntimeError, match="cannot answer while a cell runs"):
        user.notebook.evaluate("ex.tuning.best.measure('browser').correct")
    # The explorer's own timing outlasts such a cell.
    user.notebook.evaluate("setattr(__import__('sys').modules['loopscope.runtime.gpu.pages'], '_SILENCE', 3)")
    user.notebook.evaluate(f"[{act.format(repr('measure'))}, __import__('time').sleep(5)]")
    user.waits_for_timings()
    expect(user.root.locator(".ls-status")).to_contain_text("✓")


def test_the_gallerys_ladder_is_climbed_by_redo(user):
    user.opens("explore()")
    user.notebook.evaluate(
        "setattr(workloads, 'matmul', lambda *_, real=workloads.matmul: real(128, 128, 32))"  # for software
    )
    user.root.get_by_role("button", name=re.compile("^Matrix product on a GPU")).click()
    expect(user.root.locator(".ls-notice")).to_contain_text("Each Redo climbs one rung")
    expect(user.root.locator(".ls-status")).to_contain_text("✓")
    for _ in range(5):
        user.changes_state(lambda: user.root.locator(".ls-toolbar").get_by_label("Redo").click())
    expect(user.root.locator(".ls-status")).to_contain_text("✓")
    expect(user.nest).to_contain_text("A_shared[(ko + 1) % 2")
    user.picks("C", "ko")
    expect(user.root.get_by_role("group", name="pipeline in")).to_contain_text("3 stages")
    user.looks("ladder")


SMALL = "explore(ls.Schedule(workloads.matmul(8, 8, 8)).map_to_gpu(), 'browser')"


def test_each_trouble_with_the_browser_is_named_and_the_explorer_carries_on(user):
    notice, status = user.root.locator(".ls-notice"), user.root.locator(".ls-status")
    user.opens("explore(workloads.matmul(8, 8, 8))")
    for owner, name, value, message in [
        ("window", "isSecureContext", "false", "only to a secure page"),
        ("navigator", "gpu", "undefined", "has no WebGPU"),
        ("navigator.gpu", "requestAdapter", "async () => null", "offers no GPU"),
    ]:
        define = f"Object.defineProperty({owner}, '{name}', {{value: VALUE, configurable: true}})"
        user.page.evaluate(f"() => {{ window.real = {owner}.{name}; {define.replace('VALUE', value)}; }}")
        try:
            user.opens_instead(SMALL)
            expect(notice).to_contain_text(message)
            expect(status).to_contain_text("not run")
        finally:
            user.page.evaluate(f"() => {{ {define.replace('VALUE', 'window.real')}; }}")

    # The device is lost in the middle of a job.
    user.page.evaluate("""() => {
        const real = GPUDevice.prototype.createShaderModule;
        GPUDevice.prototype.createShaderModule = function (code) {
            GPUDevice.prototype.createShaderModule = real;
            this.destroy();
            return real.call(this, code);
        };
    }""")
    user.opens_instead(SMALL)
    expect(notice).to_contain_text("lost its GPU")
    clicks(user, "Measure")
    expect(status).to_contain_text("✓")

    slow = "ls.Schedule(workloads.matmul(4096, 4096, 512)).bind('C', 'i', 'blockIdx.x')"
    user.opens_instead(f"explore({slow}, 'browser')")
    expect(notice).to_contain_text("judging by a small launch")
    user.looks("too-slow")


def verdict_of(page, folder):
    page.goto((folder / "kernel.html").as_uri())
    expect(status := page.get_by_role("status")).not_to_have_text("Running…")
    return status.inner_text()


@pytest.fixture
def page(browser):
    with browser.new_page() as opened:
        yield opened


@pytest.mark.filterwarnings("ignore::loopscope.WrapWarning")
def test_exported_pages_run_and_check_themselves(page, tmp_path):
    """A browser's compiler is stricter than wgpu's, about barriers and constants above all."""
    random = [make(seed, "webgpu") for make in (random_case, recurrent_case, pipelined_case) for seed in range(4)]
    for number, case in enumerate([*(make() for make in (*CASES, *WGSL_CASES)), *random]):
        data = dict(zip((case.schedule.definition.names[t] for t in case.schedule.inputs), case.inputs, strict=True))
        case.schedule.export(tmp_path, "webgpu", sizes=case.sizes, data=data)
        assert verdict_of(page, tmp_path).startswith("Correct"), number


def test_an_exported_page_notices_a_wrong_kernel_and_keeps_names_as_text(page, tmp_path):
    name = "</script><script>document.title = 'broken'</script>"
    x = ls.placeholder((70_000,), "int8", name="x")
    s = ls.Schedule(ls.compute(x.shape, lambda i: x[i] * ls.constant(np.int8([3]))[0], name=name)).map_to_gpu()
    (tmp_path / "Makefile").write_text("mine")
    s.export(tmp_path, ANY_BROWSER)
    assert re.fullmatch(r"Correct: [\d.]+ ms on .*, in software on the CPU\.", verdict_of(page, tmp_path))
    assert page.title() == "kernel" and sorted(each.name for each in tmp_path.iterdir()) == ["Makefile", "kernel.html"]
    file = tmp_path / "kernel.html"
    file.write_text(file.read_text("utf-8").replace("] * constant", "] + constant"), "utf-8")
    assert verdict_of(page, tmp_path).startswith(f"FAILED: element 0 of {name} is")
    file.write_text("mine")
    with pytest.raises(ls.FileError, match="not written by Loopscope"):
        ls.Schedule(workloads.matmul(2, 2, 2)).map_to_gpu().export(tmp_path, "webgpu")
