"""A real JupyterLab on the loopback interface, and Chromium to drive it."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.lab import Lab, Server

ROOT = Path(__file__).parents[2]
expect.set_options(timeout=int(os.environ.get("BROWSER_TIMEOUT_MS", 90_000)))


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    home = tmp_path_factory.mktemp("lab")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    for plugin, settings in json.loads((ROOT / "notebooks/overrides.json").read_text()).items():
        path = home / "settings" / f"{plugin.replace(':', '/')}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(settings))
    (home / "notebooks").mkdir()
    found = Server(f"http://127.0.0.1:{port}", secrets.token_hex(16), home / "notebooks")
    folders = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTERLAB_WORKSPACES_DIR", "IPYTHONDIR")
    environment = {name: str(home / name) for name in folders}
    environment["JUPYTERLAB_SETTINGS_DIR"] = str(home / "settings")
    command = [
        *(
            sys.executable,
            "-m",
            "jupyterlab",
            "--no-browser",
            "--allow-root",
            "--expose-app-in-browser",
        ),
        *("--ip=127.0.0.1", f"--port={port}", f"--IdentityProvider.token={found.token}"),
        f"--ServerApp.root_dir={found.folder}",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    with (home / "log.txt").open("w") as log:
        process = subprocess.Popen(command, env=os.environ | environment, stdout=log, stderr=log)
    try:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        for _ in range(300):
            try:
                direct.open(f"{found.url}/api", timeout=1).close()
                break
            except OSError:
                time.sleep(0.2)
        else:
            pytest.fail((home / "log.txt").read_text())
        yield found
    finally:
        process.terminate()
        process.wait(30)


@pytest.fixture(scope="session")
def browser():
    """Chromium from PATH or $CHROMIUM; failing both, the one Playwright installs."""
    names = [os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome"]
    path = next(filter(None, map(shutil.which, names)), None)
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=path, args=["--disable-quic"])
        yield chromium
        chromium.close()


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
