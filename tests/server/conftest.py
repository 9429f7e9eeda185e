"""A server in the test's own process, on the database that `--database` names."""

import os
import shutil
import socket
import threading

import pytest
import uvicorn
from playwright.sync_api import sync_playwright

from app.core.database import engine, session
from app.core.settings import forget_cached
from app.http.application import create_app
from migrations.audit_triggers import create_audit_triggers
from migrations.schema import metadata
from tests.server.site import Site
from tests.services import wait_until

QUIET_BROWSER = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]


@pytest.fixture(scope="session")
def application():
    """Routes read their settings at each request, so one application serves every test."""
    return create_app()


@pytest.fixture
def configure(monkeypatch):
    """`configure(require_sign_in=True)` sets SEGBOARD_REQUIRE_SIGN_IN from now on."""

    def set_variables(**values):
        for name, value in values.items():
            monkeypatch.setenv(f"SEGBOARD_{name.upper()}", str(value))
        forget_cached()

    return set_variables


@pytest.fixture
def app(application, configure, database_url, tmp_path, monkeypatch):
    """The application, on an empty database and data folder."""
    for name in [name for name in os.environ if name.startswith("SEGBOARD_")]:
        if name != "SEGBOARD_REFERENCE_DATA":
            monkeypatch.delenv(name)
    configure(data_dir=tmp_path / "data", database_url=database_url)
    first = engine()
    with first.begin() as connection:
        metadata.create_all(connection)
        create_audit_triggers(connection)
    yield application
    first.dispose()
    engine().dispose()
    forget_cached()


@pytest.fixture
def db(app):
    with session() as opened:
        yield opened


@pytest.fixture
def site(app, db, tmp_path):
    return Site(app, db, tmp_path)


@pytest.fixture
def live(app):
    """The address of the same application on a loopback port. Work waits for `site.work()`."""
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2))
    with socket.create_server(("127.0.0.1", 0), backlog=256) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            wait_until(lambda: server.started, "the server to start")
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET_BROWSER)


@pytest.fixture
def open_page(browser):
    """`open_page(address, person)` is a new browser, signed in. A script error fails the test."""
    contexts, errors = [], []

    def note_error(message):
        # Chromium logs every 4xx answer, which a test of a refusal asks for.
        if (
            message.type == "error"
            and "the server responded with a status of 4" not in message.text
        ):
            errors.append(message.text)

    def open_one(address, person=None):
        context = browser.new_context(base_url=address)
        contexts.append(context)
        context.set_default_timeout(60_000)
        if person:
            cookies = person.browser.cookies.items()
            context.add_cookies([{"name": n, "value": v, "url": address} for n, v in cookies])
        page = context.new_page()
        page.on("console", note_error)
        page.on("pageerror", lambda error: errors.append(str(error)))
        return page

    yield open_one
    for context in contexts:
        context.close()
    assert errors == []
