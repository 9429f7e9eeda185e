"""A phase's container settings, its hidden scans, and the starter. No container runs here."""

import io
import tomllib
import zipfile
from base64 import b64encode
from datetime import timedelta

import numpy as np
import pytest
from click.testing import CliRunner
from sqlalchemy import update

from app.containers.scans import loaded_scans, stored_scans
from app.core.orm import now
from app.core.storage import storage
from app.operations.stored_files import named_files
from app.uploads.lifecycle import delete_abandoned_uploads
from app.uploads.models import Upload
from segboard.cli import main
from segboard.containers.inputs import lay_out
from segboard.containers.interface import parse_interface
from segboard.containers.outputs import name_predictions
from segboard.scoring.checking import check
from tests.server.site import CASES, archive, masks, write_folder
from tests.server.world import TUS

TWO = CASES[:2]
SCAN = np.full((24, 24, 12), 700, np.int16)
DATA_SET = {
    f"{case}/{case}-{name}": SCAN if name != "seg" else mask
    for case, mask in masks(0, TWO).items()
    for name in ("t1n", "t2w", "seg")
}


@pytest.fixture
def organizer(site):
    return site.person("organizer")


@pytest.fixture
def phase(site, organizer):
    return site.phase(owner=organizer, reference=masks(0, TWO), containers={"interface": "folder"})


def load(site, organizer, phase, files):
    answer = organizer.api.post(f"{phase.url}/hidden-scans", content=archive(files))
    assert answer.status_code == 202, answer.text
    site.work()
    return organizer.api.get(f"{phase.url}/hidden-scans").json()


def keys(folder):
    return {file.key for file in storage().files(folder)}


def test_only_the_scans_are_kept_and_a_refused_set_replaces_nothing(site, organizer, phase):
    team, sources = site.person("team"), keys("sources")
    assert site.upload(team, phase).json()["problems"][0]["code"] == "no_scans"
    (loaded,) = load(site, organizer, phase, DATA_SET)
    assert (loaded["modalities"], loaded["case_count"]) == (["t1n", "t2w"], 2)
    first = keys("inputs")
    assert (len(first), keys("sources")) == (4, sources)
    assert first <= dict(named_files(site.db)).keys()

    lacking = {name: scan for name, scan in DATA_SET.items() if "02-t2w" not in name}
    kept, refused = load(site, organizer, phase, lacking)
    assert (kept, keys("inputs")) == (loaded, first)
    assert "case_02 has no t2w" in refused["problems"][0]["message"]
    (replaced,) = load(site, organizer, phase, dict.fromkeys(TWO, SCAN))
    assert (replaced["modalities"], len(keys("inputs"))) == (["scan"], 2)
    assert organizer.api.delete(phase.url).status_code == 204
    assert keys("") == set()


def test_a_layout_names_no_file_that_tells_of_its_case(site, organizer, phase):
    load(site, organizer, phase, DATA_SET)
    layout = site.api.get(f"{phase.url}/layout").json()
    assert layout["scans"] == {name: f"{{id}}/{{id}}-{name}.nii.gz" for name in ("t1n", "t2w")}
    load(site, organizer, phase, {"healthy/case_01": SCAN, "tumour/case_02": SCAN})
    assert site.api.get(f"{phase.url}/layout").json()["scans"] == {"scan": "*.nii.gz"}


@pytest.mark.parametrize(
    ("interface", "files", "accepts"),
    [
        ("folder", DATA_SET, "labels"),
        ("folder", {"a/case_01": SCAN, "b/case_02": SCAN}, "labels"),
        ("grand-challenge", DATA_SET, "probabilities"),
        ("flare", DATA_SET, "labels"),
    ],
)
def test_the_starters_program_writes_what_the_phase_accepts(
    site, organizer, tmp_path, interface, files, accepts
):
    options = {"containers": {"interface": interface}, "accepts": accepts}
    phase = site.phase(owner=organizer, reference=masks(0, TWO), **options)
    load(site, organizer, phase, files)
    starter = zipfile.ZipFile(io.BytesIO(site.api.get(f"{phase.url}/starter").content))
    chosen, program = parse_interface(starter.read("interface.toml")), {}
    exec(starter.read("predict.py"), program)
    scans = stored_scans(loaded_scans(site.db, phase.id), TWO)
    for cases in chosen.batches(TWO):
        inputs, output = tmp_path / f"in-{cases[0]}", tmp_path / f"out-{cases[0]}"
        lay_out(scans, cases, chosen, inputs)
        program.update(INPUT=inputs, OUTPUT=output)
        program["main"]()
        written = [path for path in output.rglob("*") if path.is_file()]
        case = cases[0] if chosen.one_case_per_run else None
        for name, path in name_predictions(written, output, chosen, case).items():
            (tmp_path / "all" / name).parent.mkdir(parents=True, exist_ok=True)
            path.rename(tmp_path / "all" / name)
    assert list(check(tmp_path / "all", phase.version.manifest).cases) == TWO


def test_settings_are_checked_and_go_through_the_definition_unchanged(site, organizer):
    phase = site.phase(owner=organizer, private_cases=CASES[-1:])
    own = 'name = "own"\ninput_folder = "/in"\noutput_folder = "/out"\nlimits = { gpus = 2 }'
    for wrong, words in [
        ({"interface": "/etc/passwd"}, "one of the interfaces"),
        ({"interface": 'name = "own"'}, "input_folder"),
        ({"interface": "flare", "limits": {"memory": "lots"}}, "limits.memory"),
        ({"interface": "flare", "tryout_cases": CASES[-1:]}, "case_06 is not"),
    ]:
        answer = organizer.api.patch(phase.url, json={"containers": wrong})
        assert (answer.status_code, words in answer.text) == (422, True), answer.text
    given = {"interface": own, "limits": {"image_size": "1 MB"}, "tryout_cases": ["CASE_01"]}
    saved = organizer.api.patch(phase.url, json={"containers": given}).json()["containers"]
    assert (saved["limits"]["gpus"], saved["limits"]["image_size"]) == (2, 10**6)
    assert site.api.get(f"{phase.url}/layout").json()["tryout_cases"] == ["case_01"]
    assert site.api.options(f"{phase.url}/uploads").headers["Tus-Max-Size"] == "1000000"
    definition = organizer.api.get("/challenges/hearts/definition").text
    assert tomllib.loads(definition)["phases"][0]["containers"] == saved
    assert organizer.api.patch(phase.url, json={"containers": "none"}).json()["containers"] is None
    assert organizer.api.put("/challenges/hearts/definition", content=definition).is_success
    assert organizer.api.get(phase.url).json()["containers"] == saved


def test_the_command_leaves_nothing_behind_if_the_scans_are_refused(site, tmp_path, monkeypatch):
    monkeypatch.setattr("app.core.database.migrate", lambda: None)  # the tables are there
    reference = write_folder(tmp_path / "masks", masks(0, TWO))
    options = ["--protocol=acdc", f"--reference={reference}", "--containers=flare"]
    for cases, exit_code in ((TWO[:1], 1), (TWO, 0)):
        assert keys("") == set()
        scans = write_folder(tmp_path / str(exit_code), dict.fromkeys(cases, SCAN))
        done = CliRunner().invoke(main, ["challenge", "create", "a", *options, f"--scans={scans}"])
        assert (done.exit_code, "case_02 has no" in done.output) == (exit_code, bool(exit_code))
    assert len(keys("inputs")) == 2


def start(person, phase, content, purpose):
    metadata = f"purpose {b64encode(purpose.encode()).decode()},fingerprint YQ=="
    headers = TUS | {"Upload-Length": str(len(content)), "Upload-Metadata": metadata}
    return person.api.post(f"{phase.url}/uploads", headers=headers)


def send(person, started, part):
    headers = TUS | {
        "Upload-Offset": started.headers["Upload-Offset"],
        "Content-Type": "application/offset+octet-stream",
    }
    address = started.headers["Location"].removeprefix("/api/v1")
    assert person.api.patch(address, headers=headers, content=part).status_code == 204
    return {"upload": (None, address.rpartition("/")[2])}


@pytest.mark.parametrize(
    ("purpose", "route", "files"),
    [("scans", "hidden-scans", DATA_SET), ("reference", "versions", masks(1, TWO))],
)
def test_an_organizers_upload_resumes(site, organizer, phase, purpose, route, files):
    content, address = archive(files), f"{phase.url}/{route}"
    assert start(site.person("team"), phase, content, purpose).status_code == 403
    form = send(organizer, start(organizer, phase, content, purpose), content[:100])
    assert organizer.api.post(address, files=form).status_code == 409
    assert send(organizer, start(organizer, phase, content, purpose), content[100:]) == form
    if purpose == "reference":  # a mistake in the form does not cost the upload
        assert organizer.api.post(address, files=form | {"crop": (None, "x")}).status_code == 422
    assert organizer.api.post(address, files=form).status_code == 202
    assert organizer.api.post(address, files=form).status_code == 404
    site.work()
    assert (
        f'"status":"{"loaded" if purpose == "scans" else "live"}"'
        in organizer.api.get(address).text
    )
    assert phase.version.number == 1 + (purpose == "reference")


def test_a_whole_upload_that_no_form_named_expires(site, db, organizer, phase):
    before = keys("")
    send(organizer, start(organizer, phase, b"masks", "reference"), b"masks")
    assert len(keys("") - before) == 1
    db.execute(update(Upload).values(active_at=now() - timedelta(days=2)))
    delete_abandoned_uploads(db)
    db.commit()
    assert keys("") == before
