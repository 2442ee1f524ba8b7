"""Real Chromium against a real server. Any script error or policy violation fails the test."""

import os
import shutil
from contextlib import ExitStack
from urllib.parse import urlencode

import pytest

from longthread import Longthread, Settings
from longthread.server.app import create_app
from tests.fakes import FakeEmbedder
from tests.serving import serving

_PATIENCE_MILLISECONDS = 30_000


@pytest.fixture(scope="module")  # not longer: while Playwright runs, its event loop blocks asyncio.run in other tests
def browser():
    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if chromium is None:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("needs Chromium on the PATH (on Debian: apt-get install chromium)")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=_PATIENCE_MILLISECONDS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module")
def memory(tmp_path_factory):
    """Shared by a module's tests, each of which has a user of its own."""
    with Longthread(settings=Settings(data_dir=tmp_path_factory.mktemp("data")), embedder=FakeEmbedder()) as memory:
        yield memory


@pytest.fixture(scope="module")
def server(memory):
    with serving(create_app(memory)) as url:
        yield url


@pytest.fixture(scope="module")
def tab(browser):
    """One for the module, because loading the page costs more than most tests do."""
    page = browser.new_page(viewport={"width": 1280, "height": 800}, timezone_id="UTC")
    page.set_default_timeout(_PATIENCE_MILLISECONDS)
    return page


@pytest.fixture
def page(tab, server):
    problems = []

    def logged(message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            problems.append(message.text)

    def requested(request):
        if not request.url.startswith("http://127.0.0.1:"):
            problems.append(f"fetched {request.url}")

    listeners = {"pageerror": lambda error: problems.append(error), "console": logged, "request": requested}
    with ExitStack() as undo:
        for event, listener in listeners.items():
            tab.on(event, listener)
            undo.callback(tab.remove_listener, event, listener)
        undo.callback(tab.unroute_all)
        undo.callback(tab.set_viewport_size, tab.viewport_size)
        yield tab
    assert problems == []


@pytest.fixture
def visit(page, server):
    """Opens a deep link, and waits until the view is drawn."""

    def open_view(view, user, **params):
        page.evaluate("document.querySelector('main')?.replaceChildren()")
        address = f"{server}/ui#/{view}?{urlencode({'user': user, **params})}"
        page.reload() if page.url == address else page.goto(address)
        page.wait_for_selector("main > .page:not([aria-busy]):not(:has([aria-busy]))")

    return open_view
