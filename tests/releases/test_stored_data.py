"""What earlier releases stored opens whole. Each release's folder says how it was made."""

import gzip
import html
import json
import math
import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path
from unittest import mock

import pytest
from fastapi.testclient import TestClient

import segboard
from app.http.application import create_app
from tests.processes import Installation
from tests.services import wait_until

pytestmark = pytest.mark.slow

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/answers.json.gz"))
NOT_STORED = {"progress"}
# An upgrade may leave the analyses to a worker. They are compared once it has run.
ANALYSED = {"score_ci", "rank_ci", "level_with_leader"}
# Of new work, the time differs and the wording may. Its numbers may differ in their last bits.
NOT_REPEATED = {"created_at", "live_at", "message", "notes", "hints", *NOT_STORED}
# An upgrade of the scoring gives each open phase a further version, with the same numbers here.
NOT_REPEATED |= {"version", "scoring_version"}
LAST_BITS = 1e-12


def differences(then, now, ignored, tolerance=0.0, place=""):
    """Where an answer has lost or changed something. It may have gained fields."""
    if isinstance(then, dict) and isinstance(now, dict):
        pairs = [(key, then[key], now.get(key, "absent")) for key in then if key not in ignored]
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        pairs = zip(range(len(then)), then, now, strict=True)
    elif isinstance(then, float) and isinstance(now, float):
        is_same = math.isclose(then, now, rel_tol=tolerance, abs_tol=tolerance)
        return [] if is_same else [(place, then, now)]
    else:
        return [] if then == now else [(place, then, now)]
    return [
        found
        for key, old, new in pairs
        for found in differences(old, new, ignored, tolerance, f"{place}/{key}")
    ]


def of_live_versions(answer):
    """An export or a list of versions without those that were replaced."""
    if "items" in answer and any("scoring_version" in item for item in answer["items"]):
        (live,) = (item for item in answer["items"] if item["status"] == "live")
        return {key: live[key] for key in live if key not in ("number", "reason", "counts")}
    for submission in answer.get("submissions", []):
        # A rejected submission is not scored again, so its only score stays with its version.
        live = [score for score in submission["scores"] if score["version_status"] == "live"]
        submission["scores"] = [s | {"version_status": ""} for s in live or submission["scores"]]
    return answer


class Stored:
    """An installation with a release's data, and what that release answered about it."""

    def __init__(self, site, release):
        self.site, self.release = site, release
        self.record = json.loads(gzip.decompress((release / "answers.json.gz").read_bytes()))

    def get(self, path):
        organizer = {"Authorization": f"Bearer {self.record['token']}"}
        return self.site.http.get(f"/api/v1{path}", headers=organizer).raise_for_status()

    def changes_once_settled(self, path, expected):
        then = of_live_versions(expected)

        def changes():
            now = of_live_versions(self.get(path).json())
            return differences(then, now, NOT_REPEATED, LAST_BITS, path)

        with suppress(TimeoutError):
            wait_until(lambda: not changes(), path, seconds=45)
        return changes()


@pytest.fixture(params=RELEASES, ids=lambda release: release.name)
def release(request):
    return request.param


@pytest.fixture(params=["data folder", "PostgreSQL dump", "backup"])
def stored(request, release, tmp_path):
    settings = {}
    if request.param != "backup":
        shutil.unpack_archive(release / "data.zip", tmp_path / "data")
    if request.param == "PostgreSQL dump":
        (tmp_path / "data" / "segboard.db").unlink()
        settings["database_url"] = url = request.getfixturevalue("postgres_url")
        psql = request.getfixturevalue("postgres_server").programs / "psql"
        dump = gzip.decompress((release / "postgresql.sql.gz").read_bytes())
        subprocess.run([psql, "--no-psqlrc", "--set=ON_ERROR_STOP=1", url], input=dump, check=True)
    with Installation(tmp_path, **settings) as site:
        if request.param == "backup":
            backup = tmp_path / "backup.zip"
            backup.write_bytes(gzip.decompress((release / "backup.zip.gz").read_bytes()))
            site.command("restore", backup)
        yield Stored(site, release)


def test_an_earlier_installation_goes_on(stored):
    # Without a worker at first, so that the waiting jobs have changed nothing yet.
    with mock.patch.object(stored.site, "http", TestClient(create_app())):
        check_values_are_unchanged(stored)
        check_pages_open(stored)
    stored.site.serve()
    check_waiting_jobs_finish(stored)
    check_new_uploads_are_scored(stored)
    assert stored.site.logged(level="error") == []


def check_values_are_unchanged(stored):
    for path, expected in stored.record["before"].items():
        if not path.endswith("/analysis"):
            answer = stored.get(path).json()
            assert differences(expected, answer, NOT_STORED | ANALYSED, place=path) == []


def check_pages_open(stored):
    """Follow the organizer's links, to one address of each kind in each challenge."""
    browser = TestClient(stored.site.http.app, headers={"Sec-Fetch-Site": "same-origin"})
    browser.post("/sign-in", data={"name": "organizer", "password": stored.record["password"]})
    waiting = ["/", *(path for path in stored.record["before"] if path.startswith("/submissions"))]
    seen = set()
    while waiting:
        address = waiting.pop()
        page = browser.get(address)
        # A correction that is still being prepared, or an analysis that is, refuses with 409.
        assert page.status_code in (200, 202, 409), address
        if page.headers.get("content-type", "").startswith("text/html"):
            for link in map(html.unescape, re.findall(r'href="(/[^"#]*)', page.text)):
                if (kind := re.sub(r"\d+|\?.*", "", link)) not in seen:
                    seen.add(kind)
                    waiting.append(link)
    assert {"/challenges/revealed/manage", "/challenges/brains/phases/main/analysis"} <= seen


def check_waiting_jobs_finish(stored):
    due = "SELECT task FROM jobs WHERE run_after < '2021-01-01' AND status != 'failed'"
    wait_until(lambda: not stored.site.query(due), "the jobs that were waiting", seconds=200)
    assert stored.site.query("SELECT task, error FROM jobs WHERE error != ''") == []
    for path, expected in stored.record["after"].items():
        assert stored.changes_once_settled(path, expected) == []
    live = "SELECT scoring_version, count(*) FROM versions WHERE status = 'live' GROUP BY 1"
    # The revealed phase keeps its final results.
    assert dict(stored.site.query(live)) == {"1": 1, str(segboard.SCORING_VERSION): 4}
    error_map = stored.record["error_map"]
    wait_until(lambda: stored.get(error_map["path"]).status_code == 200, "the error map")
    assert json.loads(stored.get(error_map["path"]).headers["Voxel-Counts"]) == error_map["counts"]


def check_new_uploads_are_scored(stored):
    team = {"Authorization": f"Bearer {stored.record['team_token']}"}
    for slug, expected in stored.record["new"].items():
        number = stored.site.submit(team, (stored.release / f"new-{slug}.zip").read_bytes(), slug)
        assert stored.changes_once_settled(f"/submissions/{number}", expected) == []
