"""Each preset on the server, from its masks to the export, against the same files offline."""

import csv
import json
import os
from functools import partial
from pathlib import Path

import pytest

import segboard
from app.challenges.schemas import NewChallenge, NewPhase, NewVersion
from app.workflows.local_files import create_from_masks
from segboard.client.packing import packed
from segboard.metrics.values import jsonable
from segboard.protocols import preset_names
from segboard.scoring.checking import check
from segboard.scoring.manifest import Manifest
from tests import plain
from tests.server.boards import analyse, ask, board
from tests.test_challenge_presets import run

pytestmark = pytest.mark.slow


def presets():
    table = Path(os.environ.get("SEGBOARD_REFERENCE_DATA", ""), "challenges", "expected.csv")
    if not table.is_file():
        return [pytest.param(None, None, id="no data")]
    sets = {}
    for row in csv.DictReader(table.read_text().splitlines()):
        if row["protocol"] in preset_names() and row["reference"].startswith("challenges"):
            sets.setdefault(row["protocol"], row["reference"])
    return [pytest.param(*pair, id=pair[0]) for pair in sets.items()]


def assert_same(shown, offline):
    assert shown
    for metric, row in shown.items():
        assert row == pytest.approx(jsonable(offline)[metric], abs=1e-9), metric


@pytest.mark.parametrize(("preset", "reference"), presets())
def test_a_preset_works_on_the_server_as_offline(data, site, tmp_path, preset, reference):
    masks, organizer = data / reference, site.person("organizer")
    phase = create_from_masks(
        site.db,
        organizer.user,
        NewChallenge(slug="any"),
        NewPhase(slug="main", decimals=12, feedback="per_case"),
        NewVersion(protocol=preset, publish_labels=True),
        masks,
    ).phase
    site.db.commit()
    # A correction starts from the masks as the server keeps them.
    assert organizer.api.post(
        f"{phase.url}/versions", files={"reason": (None, "Again.")}
    ).is_success
    site.work()
    assert phase.version.number == 2

    manifest = Manifest.model_validate_json(ask(site, phase, "manifest").content)
    (tmp_path / "example.zip").write_bytes(ask(site, phase, "example").content)
    assert list(check(tmp_path / "example.zip", manifest).cases) == list(manifest.grids)

    offline, sent = {}, {}
    for name in "ab":
        offline[name] = segboard.score(masks, masks.parent / name, preset)
        team = site.person(f"team-{name}")
        with packed(masks.parent / name, manifest.limits) as archive:
            assert set(check(archive, manifest).cases) == set(offline[name].cases)
            answer = team.api.post(f"{phase.url}/submissions", content=archive.read_bytes())
        site.work()
        sent[name] = f"/submissions/{answer.json()['id']}"
        own = team.api.get(sent[name]).json()
        assert own["status"] == "scored", own["problems"]
        assert_same(own["summary"], offline[name].summary)
        assert team.browser.get(sent[name]).status_code == 200
    analyse(site)

    tables = [tmp_path / f"team-{name}.csv" for name in offline]
    for table, result in zip(tables, offline.values(), strict=True):
        table.write_bytes(result.to_csv())
    ranking = {row["name"]: row for row in run("compare", *tables, "--protocol", preset)["ranking"]}
    for entry in board(organizer, phase)["entries"]:
        assert entry["rank"] == ranking[entry["team"]]["rank"]
        assert entry["score"] == pytest.approx(ranking[entry["team"]]["score"], abs=1e-9)
        assert_same(entry["summary"], offline[entry["team"][-1]].summary)
    for address in ("analysis", "report", "leaderboard.csv", "leaderboard.tex"):
        assert "team-a" in ask(organizer, phase, address).text
    pair = "/analysis/head-to-head?a={}&b={}".format(*(url.split("/")[-1] for url in sent.values()))
    for page in ("", "/leaderboard", "/analysis", pair, "/versions/2"):
        assert organizer.browser.get(phase.url + page).status_code == 200, page

    for metric in offline["a"].summary:
        query = {"metric": metric, "other": sent["b"].split("/")[-1]}
        for page in (sent["a"], f"{sent['a']}/compare"):
            assert organizer.browser.get(page, params=query).status_code == 200, metric

    case = next(iter(manifest.grids))
    assert organizer.browser.get(f"{sent['a']}/viewer", params={"case": case}).status_code == 200
    errors = partial(organizer.api.get, f"{sent['a']}/viewer/errors.nii.gz", params={"case": case})
    errors()
    site.work()
    assert len(json.loads(errors().headers["Voxel-Counts"])) == 3

    export = organizer.api.get("/challenges/any/export", params={"format": "csv"})
    rows = list(csv.DictReader(export.content.decode("utf-8-sig").splitlines()))
    assert len(rows) == 2 * (1 + len(manifest.grids))
    for row in rows:
        result = offline[row["team"][-1]]
        for key, value in plain.flat(result.cases.get(row["case"], result.summary)).items():
            cell = row["/".join(key)]
            assert (float(cell) if cell else None) == pytest.approx(value, abs=1e-9), key
