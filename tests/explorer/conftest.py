"""One Chromium and one JupyterLab for all the `test_browser*.py` files, since each takes long to start."""

from contextlib import ExitStack
from functools import cached_property

import pytest

from explorer.users import VIEWPORT, User
from helpers import require
from loopscope_explorer.benchmarks.browser import Lab, chromium, find_chromium


class Programs(ExitStack):
    def __init__(self, folders):
        super().__init__()
        self.folders = folders

    @cached_property
    def browser(self):
        return self.enter_context(chromium(require(find_chromium(), "Chromium")))

    @cached_property
    def lab(self):
        return self.enter_context(Lab(self.folders.mktemp("lab")))

    @cached_property
    def context(self):
        return self.enter_context(self.browser.new_context(viewport=VIEWPORT))


RUNNING = pytest.StashKey[Programs]()


def uses_browser(item):
    return "programs" in getattr(item, "fixturenames", ())


def pytest_itemcollected(item):
    if uses_browser(item):
        item.add_marker(pytest.mark.xdist_group("browser"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item, nextitem):
    """Playwright keeps an event loop running, under which asyncio cannot start. So no other test may see it."""
    try:
        return (yield)
    finally:
        if RUNNING in item.config.stash and not uses_browser(nextitem):
            item.config.stash[RUNNING].close()
            del item.config.stash[RUNNING]


@pytest.fixture
def programs(request, tmp_path_factory):
    if RUNNING not in request.config.stash:
        request.config.stash[RUNNING] = Programs(tmp_path_factory)
        request.config.add_cleanup(request.config.stash[RUNNING].close)  # for a run that is interrupted
    return request.config.stash[RUNNING]


@pytest.fixture
def browser(programs):
    return programs.browser


@pytest.fixture
def lab(programs):
    return programs.lab


@pytest.fixture
def context(programs):
    return programs.context


@pytest.fixture
def user(context, lab, request):
    """Tests pass their page on to the next, unless they fail."""
    page, errors, urls = (context.pages or [context.new_page()])[0], [], []
    listeners = {
        "pageerror": lambda error: errors.append(error.stack or str(error)),
        "request": lambda sent: urls.append(sent.url),
    }
    for event, listener in listeners.items():
        page.on(event, listener)
    someone, failures = User(lab, page, request.config.getoption("--screenshots")), request.session.testsfailed
    yield someone
    shown = page.locator(".ls-notice", has_text="Unexpected error").all_inner_texts()
    try:
        someone.notebook.shut_down()
        page.set_viewport_size(VIEWPORT)
    finally:
        for event, listener in listeners.items():
            page.remove_listener(event, listener)
        if request.session.testsfailed > failures:
            page.close()
    assert not shown
    assert not [error for error in errors if "blob:" in error]  # JupyterLab has some of its own
    assert not [url for url in urls if not url.startswith((lab.url, "blob:", "data:"))]
