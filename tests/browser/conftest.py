"""A real JupyterLab on the loopback interface, and Chromium to drive it."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.lab import Lab
from tests.browser.servers import jupyter

expect.set_options(timeout=int(os.environ.get("BROWSER_TIMEOUT_MS", 90_000)))


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with jupyter(tmp_path_factory.mktemp("lab")) as found:
        yield found


@pytest.fixture(scope="session")
def browser():
    """Chromium from PATH or $CHROMIUM; failing both, the one Playwright installs."""
    names = [os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome"]
    path = next(filter(None, map(shutil.which, names)), None)
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=path, args=["--disable-quic"])
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser):
    context = browser.new_context(viewport={"width": 1400, "height": 1300})
    yield context.new_page()
    context.close()


@pytest.fixture(scope="module")
def module_lab(server, browser, request):
    context = browser.new_context(viewport={"width": 1400, "height": 1300})
    session = Lab(context.new_page(), server, request.path.stem)
    yield session
    session.shut_down()
    context.close()


@pytest.fixture
def lab(module_lab):
    """One kernel serves a module; each test starts from an empty notebook."""
    module_lab.reset()
    yield module_lab
    assert module_lab.our_errors() == []
