"""A real JupyterLab on this machine, and a headless Chromium to look at it."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from playwright.sync_api import sync_playwright

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
NO_CHROMIUM = "needs Chromium or Chrome on PATH"
_SETTINGS = {
    "@jupyterlab/notebook-extension/tracker": {"windowingMode": "none"},
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
}


@contextmanager
def jupyterlab(folder, theme="JupyterLab Light", command=("jupyterlab", "--allow-root")):
    """Serves `folder` with settings of its own, and yields a function from a path to its address."""
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        for plugin, values in {**_SETTINGS, "@jupyterlab/apputils-extension/themes": {"theme": theme}}.items():
            path = home / "settings" / f"{plugin}.jupyterlab-settings"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(values))
        token = secrets.token_hex(8)
        environment = {
            **os.environ,
            "JUPYTER_TOKEN": token,
            "JUPYTER_RUNTIME_DIR": str(home / "runtime"),
            "JUPYTERLAB_SETTINGS_DIR": str(home / "settings"),
            "JUPYTERLAB_WORKSPACES_DIR": str(home / "workspaces"),
        }
        options = ["--no-browser", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"]
        options.append("--LabApp.extension_manager=readonly")  # or it would ask a package index for news
        with (home / "log").open("w") as log:
            arguments = [sys.executable, "-m", *command, *options]
            server = subprocess.Popen(arguments, cwd=folder, env=environment, stdout=log, stderr=log)
        try:
            address = _wait_for_address(server, home)
            yield lambda path: f"{address}{path}?token={token}"
        finally:
            server.terminate()
            server.wait(60)


def _wait_for_address(server, home):
    deadline = time.monotonic() + 180
    while server.poll() is None and time.monotonic() < deadline:
        for info in home.glob("runtime/jpserver-*.json"):
            with suppress(json.JSONDecodeError):  # it is still being written
                if "is running at" in (home / "log").read_text():
                    return json.loads(info.read_text())["url"]
        time.sleep(0.2)
    raise RuntimeError(f"JupyterLab did not start:\n{(home / 'log').read_text()}")


@contextmanager
def browser_page(width=1100, height=1000, scale=1):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        page = browser.new_page(viewport={"width": width, "height": height}, device_scale_factor=scale)
        page.set_default_timeout(120_000)
        yield page
        browser.close()


def command(page, name):
    page.evaluate("name => window.jupyterapp.commands.execute(name).then(() => null)", name)


def wait_for_kernel(page):
    page.wait_for_function("window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'")


def open_notebook(page, address, path):
    page.goto(address(f"lab/tree/{path}"))
    page.wait_for_selector(".jp-Notebook .jp-Cell")
    page.wait_for_selector("#jupyterlab-splash", state="detached")
    wait_for_kernel(page)
    page.evaluate("window.jupyterapp.shell.collapseLeft()")
