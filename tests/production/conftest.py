import pytest
from fastapi.testclient import TestClient

from app.http.application import create_app
from tests.processes import Installation
from tests.production.contest import Contest


@pytest.fixture
def site(tmp_path, database_url):
    """An installation whose web application runs in this process, and that has no worker."""
    with Installation(tmp_path, database_url=database_url) as installation:
        installation.http = TestClient(create_app(), follow_redirects=False)
        yield installation


@pytest.fixture
def contest(site):
    return Contest(site)
