import importlib.util
import os
import shutil

import pytest

from .lab import TIMEOUT, Lab
from .server import serve

CHROMIUM = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome, report.longrepr = "failed", f"CI must run every browser test. {report.longrepr[-1]}"
    return report


@pytest.fixture(scope="session")
def browser():
    if missing := [name for name in ("playwright", "jupyterlab", "notebook") if not importlib.util.find_spec(name)]:
        pytest.skip(f"needs {', '.join(missing)}")
    if not CHROMIUM:
        pytest.skip("needs chromium on PATH, or a browser's path in CHROMIUM")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)


@pytest.fixture(scope="session")
def server(browser, tmp_path_factory):
    with serve(tmp_path_factory.mktemp("jupyter")) as server:
        yield server


@pytest.fixture(scope="session")
def context(browser):
    """Shared, for its cache of JupyterLab's scripts."""
    scale = 2 if os.environ.get("SCREENSHOTS") else 1
    with browser.new_context(viewport={"width": 1280, "height": 900}, device_scale_factor=scale) as context:
        context.set_default_timeout(TIMEOUT)
        yield context


@pytest.fixture
def lab(context, server, request):
    server.configure({})
    server.disable()
    (server.root / "go").unlink(missing_ok=True)
    with context.new_page() as page:
        yield (lab := Lab(page, server))
        lab.screenshot(request.node.name)
    sessions, headers = f"{server.url}api/sessions", {"Authorization": f"token {server.token}"}
    for session in context.request.get(sessions, headers=headers).json():
        context.request.delete(f"{sessions}/{session['id']}", headers=headers)
    if (log := server.root / "failures.log").exists():
        failures = log.read_text()
        log.unlink()
        pytest.fail(failures[-3000:])
