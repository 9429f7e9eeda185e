"""A correction loses no case, and a patient is on one side of the private list."""

import io
import zipfile

import pytest
from click.testing import CliRunner

from app.cli.challenge import challenge
from app.core.storage import storage
from tests.server.site import CASES, masks, nifti, write_folder
from tests.server.test_versions import ranking, revise, version

FRAMES = [f"patient00{patient}_frame{frame}" for patient in (1, 2, 3) for frame in ("01", "12")]


@pytest.fixture
def owner(site):
    return site.person("organizer")


def packed(pattern, by_case):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as members:
        for case, mask in by_case.items():
            members.writestr(pattern.format(case), nifti(mask))
    return "masks.zip", content.getvalue()


def cases_of(site, phase):
    return list(site.api.get(f"{phase.url}/manifest").json()["grids"])


@pytest.mark.parametrize("first", ["{}.nii.gz", "gt/{0}/{0}_gt.nii.gz", "{}/segmentation.nii.gz"])
@pytest.mark.parametrize("is_packed", [True, False])
def test_masks_that_are_not_sent_carry_over(site, owner, first, is_packed):
    phase = site.phase(owner=owner)
    owner.api.post(f"{phase.url}/versions", files={"file": packed(first, masks())})
    site.work()
    truth = masks()
    for case in CASES[:2]:
        truth[case] = masks(5)[case]
        fixed = f"{case}.nii.gz", nifti(truth[case])
        file = packed("fixed/{}_seg.nii.gz", {case: truth[case]}) if is_packed else fixed
        owner.api.post(f"{phase.url}/versions", files={"file": file})
        site.work()
    revise(owner, phase, protocol="acdc")
    site.work()
    assert cases_of(site, phase) == CASES
    entry = site.submit(site.person("team-a"), phase, truth)
    assert (entry["version"], entry["summary"]["dice"]["mean"]) == (5, 1)
    assert "5 of the 6" in " ".join(version(owner, phase, 4)["report"]["notes"])
    assert len(list(storage().files("sources"))) == 4


def test_a_new_case_alone_joins_the_others(site, owner):
    phase = site.phase(owner=owner)
    owner.api.post(f"{phase.url}/versions", files={"file": packed("{0}/{0}_gt.nii.gz", masks())})
    site.work()
    revise(owner, phase, masks(0, ["case_07"]))
    site.work()
    assert cases_of(site, phase) == [*CASES, "case_07"]


def test_the_command_carries_masks_over_too(site, owner, tmp_path, monkeypatch):
    monkeypatch.setattr("app.core.database.migrate", lambda: None)
    phase, truth = site.phase(owner=owner), masks() | masks(5, CASES[:1])
    site.submit(site.person("team-a"), phase, truth)
    folder = write_folder(tmp_path / "fixed", masks(5, CASES[:1]))
    done = CliRunner().invoke(challenge, ["load", "hearts", "main", "--reference", str(folder)])
    assert "with 6 public" in done.output, done.exception
    site.work()
    revise(owner, phase, protocol="acdc")
    site.work()
    assert (cases_of(site, phase), ranking(site, phase)[0][1]["dice"]["mean"]) == (CASES, 1)


def test_a_case_is_dropped_by_its_name(site, owner):
    phase = site.phase(owner=owner, private_cases=CASES[:2])
    assert "case_99" in revise(owner, phase, drop_cases="case_99").json()["problems"][0]["message"]
    assert revise(owner, phase, drop_cases="id\ncase_01\ncase_06.nii.gz").status_code == 202
    site.work()
    assert cases_of(site, phase) == CASES[1:5]
    assert version(owner, phase, 2)["scoring"]["private_cases"] == ["case_02"]


def test_every_line_of_a_private_list_that_names_a_case_is_private(site, owner):
    private = ["alpha", "beta", "scan", "gamma"]
    phase = site.phase(owner=owner, reference=masks(0, [*private, "open"]))
    files = "".join(f"{case}.nii.gz\n" for case in private)
    for number, text in enumerate(["\n".join(private), f"case\n{files}"], 2):
        assert revise(owner, phase, private_cases=text).status_code == 202
        site.work()
        assert version(owner, phase, number)["scoring"]["private_cases"] == private


def test_a_private_list_that_splits_a_patient_is_refused(site, owner):
    phase = site.phase(owner=owner, reference=masks(0, FRAMES), protocol="acdc")
    revise(owner, phase, private_cases="\n".join(FRAMES[:3]))
    site.work()
    (problem,) = version(owner, phase, 2)["problems"]
    assert (problem["code"], FRAMES[3] in problem["message"]) == ("split_patient", True)


def test_a_new_frame_goes_where_its_patient_is(site, owner):
    reference = masks(0, [FRAMES[0], FRAMES[2]])
    phase = site.phase(owner=owner, reference=reference, protocol="acdc", private_cases=FRAMES[:1])
    revise(owner, phase, masks(0, FRAMES))
    site.work()
    private = version(owner, phase, 2)["scoring"]["private_cases"]
    assert private == [*FRAMES[:2], *FRAMES[4:]]


def test_a_split_that_is_already_live_is_named_and_stops_no_correction(site, owner, db):
    phase = site.phase(owner=owner, reference=masks(0, FRAMES), protocol="acdc")
    phase.version.private_cases = FRAMES[:1]
    db.commit()
    revise(owner, phase, reason="Upgrade")
    site.work()
    made = version(owner, phase, 2)
    assert (made["status"], FRAMES[1] in made["report"]["notes"][-1]) == ("live", True)


def test_the_patients_of_the_case_table_are_not_split_either(site, owner):
    phase = site.phase(owner=owner, private_cases=CASES[:2])

    def load(patients):
        rows = "".join(f"{case},{name}\n" for case, name in zip(CASES, patients, strict=True))
        return owner.api.put(f"{phase.url}/case-table", content=f"case,patient\n{rows}")

    assert load("abbcde").json()["problems"][0]["code"] == "split_patient"
    assert load("aabbcc").status_code == 200
    revise(owner, phase, private_cases="\n".join(CASES[:3]))
    site.work()
    assert version(owner, phase, 2)["problems"][0]["code"] == "split_patient"
