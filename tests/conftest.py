import os
from pathlib import Path

import pytest

pytest_plugins = ["tests.services", "tests.containers.engine"]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI everything is installed, so a skipped test is a failed one."""
    report = yield
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"skipped in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def data():
    """The folder of real masks and expected values, which is not part of the project."""
    folder = os.environ.get("SEGBOARD_REFERENCE_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("SEGBOARD_REFERENCE_DATA does not name the reference data folder")
    return Path(folder).resolve()
