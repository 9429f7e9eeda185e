"""Data sets' and tools' own layouts give the scores of a clean one, or say what is in doubt."""

import json
import unicodedata
import zipfile

import numpy as np
import pytest
from click.testing import CliRunner

import segboard
from segboard.cli import main
from segboard.io.scans import ScanSet
from segboard.io.structures import StructureNames
from segboard.protocols import Protocol
from segboard.scoring.reference_set import reference_files
from tests import plain
from tests.inputs.conftest import AFFINE

SHAPE = (14, 12, 6)
LABELS = {"spleen": 1, "liver": 2, "left_kidney": 3}
ORGANS = Protocol.checked({"name": "organs", "labels": LABELS, "metrics": {"dice": {}}})
SCAN = (np.arange(np.prod(SHAPE)).reshape(SHAPE) - 100).astype(np.int16)


def mask(shift=0):
    """Each organ is 10 voxels long, so a shift of n gives it a Dice of 1 − n / 10."""
    array = np.zeros(SHAPE, np.uint8)
    for label in LABELS.values():
        array[shift : shift + 10, 3 * label - 3 : 3 * label, 1:5] = label
    return array


def write(folder, patterns, shifted=False):
    """For the cases 1 and 2. `{s}` is each structure, `~` starts a scan and `+` another mask."""
    for n in (1, 2):
        labels = mask(n * shifted)
        for pattern in patterns.split():
            arrays = {"": {"~": SCAN, "+": (mask(4) > 0).view(np.uint8)}.get(pattern[0], labels)}
            if "{s}" in pattern:
                arrays = {name: (labels == v).view(np.uint8) for name, v in LABELS.items()}
            for name, array in arrays.items():
                name = name.replace("left_kidney", "Kidney-Left")
                path = pattern.lstrip("~+").format(n=n, s=name, word="_ab"[n])
                plain.save(folder / f"{path}.nii.gz", array, AFFINE)
    return folder


def score(tmp_path, reference, predictions, protocol=ORGANS, **options):
    folders = write(tmp_path / "r", reference), write(tmp_path / "p", predictions, shifted=True)
    return segboard.score(*folders, protocol, **options)


def problems(*arguments, **options):
    with pytest.raises(segboard.Refused) as refusal:
        score(*arguments, **options)
    return refusal.value.problems


LAYOUTS = {
    # reference, predictions, the first id
    "as before": ("p/c{n}_seg ~p/c{n}_t1", "c{n}", "c1"),
    "KiTS": ("case_{n}/segmentation ~case_{n}/imaging +case_{n}/instances/a", "{n}", "case_1"),
    "TotalSegmentator's output": ("s{n}", "s{n}/{s} +s{n}/aorta +s{n}/rib_left_2", "s1"),
    "its data set": ("s{n}/segmentations/{s} +s{n}/segmentations/aorta ~s{n}/ct", "s{n}", "s1"),
    "its output as the reference": ("s{n}/{s} ~s{n}/ct +s{n}/aorta", "out/s{n}/seg/{s}", "s1"),
    "structures after the id": ("c{n}_{s}_mask", "c{n}-{s}", "c1"),
    "a folder for each structure": ("{s}/c{n}", "run/{s}/c{n}", "c1"),
    "structures before the id": ("c{n}", "{s}_c{n}", "c1"),
    "BIDS structures": ("sub-{n}", "sub-{n}/anat/sub-{n}_space-orig_label-{s}_mask", "sub-1"),
    "numbers as ids": ("{n}", "{n}/segmentations/{s} +{n}/segmentations/rib_left_2", "1"),
    "label maps named after an organ": ("c{n}/liver", "c{n}/liver", "c1"),
    "BIDS": (
        "derivatives/sub-0{n}/ses-1/anat/sub-0{n}_ses-1_space-orig_label-L_desc-lesion_mask "
        "~sub-0{n}/ses-1/anat/sub-0{n}_ses-1_T1w",
        "sub-0{n}_ses-1_desc-unet_dseg",
        "sub-01_ses-1_space-orig_label-L_desc-lesion_mask",
    ),
    "BIDS without numbers": ("sub-{word}_dseg", "sub-{word}_T1w_seg", "sub-a_dseg"),
    "LiTS": (
        "segmentation-{n} ~volume-{n}",
        "test-segmentation-{n} ~test-volume-{n}",
        "segmentation-1",
    ),
    "autoPET": ("PETCT_{word}/day{n}/SEG ~PETCT_{word}/day{n}/SUV", "day{n}", "day1"),
    "pyradiomics": ("brain{word}_label ~brain{word}_image", "brain{word}", "braina_label"),
    "Decathlon": ("labelsTr/la_{n} ~imagesTr/la_{n} ~imagesTs/la_1{n}", "la_{n}", "la_1"),
    "nnU-Net": ("labelsTr/c_00{n} ~imagesTr/c_00{n}_0000", "c_00{n}_0000", "c_001"),
    "ids with a channel": ("ATM_00{n}_0000", "ATM_00{n}", "ATM_001_0000"),
    "a channel, and a case 0": ("label000{n}", "img000{n}_0000_seg", "label0001"),
    "only the scans are marked": ("c{n} ~c{n}_image", "c{n}_pred ~c{n}", "c1"),
    "only modalities are named": ("c{n}_gtv ~c{n}_t1c", "c{n}_gtv", "c1_gtv"),
    "FreeSurfer": ("{word}x/mri/aseg ~{word}x/mri/T1", "{word}x/mri/T2_seg", "ax"),
    "MONAI": ("case_{n}", "fold_1/case_{n}/imaging/imaging_trans", "case_1"),
    "accents": ("Zürich_{word}", unicodedata.normalize("NFD", "Zürich_{word}"), "Zürich_a"),
}


@pytest.mark.parametrize(("reference", "predictions", "first"), LAYOUTS.values(), ids=LAYOUTS)
def test_a_layout_scores_as_a_clean_one(tmp_path, reference, predictions, first):
    result = score(tmp_path, reference, predictions)
    assert next(iter(result.cases)) == first
    for values, dice in zip(result.cases.values(), (0.9, 0.8), strict=True):
        assert values["dice"] == pytest.approx(dict.fromkeys([*LABELS, "mean"], dice))

    # A server keeps these files alone, and must find the same cases in them.
    for cases in (None, [first]):
        with zipfile.ZipFile(tmp_path / "kept.zip", "w") as kept:
            for name in reference_files(tmp_path / "r", ORGANS, cases):
                kept.write(tmp_path / "r" / name, name)
        again = segboard.score(tmp_path / "kept.zip", tmp_path / "p", ORGANS, cases=cases)
        assert again.cases == {case: result.cases[case] for case in cases or result.cases}


@pytest.mark.parametrize(
    "ids",
    [
        {"a": "a", "deep/b": "b"},
        {"p/a_seg": "a", "b-seg": "b", "c_gt": "c"},
        {"case_4/segmentation": "case_4"},
        {"a/mask": "a", "b/mask": "b"},
        {"a/mask": "mask"},
        {"a_mask": "a_mask", "b": "b", "ct_1": "ct_1", "labels/c": "c"},
        {"a": "a", "a_mask": "a_mask"},
        {"ct_1": "ct_1", "us_1": "us_1"},
        {"liver_1": "liver_1", "liver_2": "liver_2"},
        {"c1_liver": "c1_liver", "c2_liver": "c2_liver"},
        {"s1/t1/x": "s1_t1", "s1/t2/x": "s1_t2", "s2/t1/x": "s2_t1"},
    ],
)
def test_each_mask_has_its_id(tmp_path, ids):
    for name in ids:
        plain.save(tmp_path / f"{name}.nii.gz", mask(), AFFINE)
    found = segboard.inspect(tmp_path, ORGANS).cases
    assert {its.files["mask"].removesuffix(".nii.gz"): case for case, its in found.items()} == ids


def write_livers(folder, name, value=1):
    for n in (1, 2):
        path = folder / f"{name.format(n=n, word='_ab'[n])}.nii.gz"
        plain.save(path, (mask(n) == 2) * np.uint8(value), AFFINE)


@pytest.mark.parametrize(
    ("reference", "name"),
    [
        ("c{n}", "c{n}/liver"),
        ("c{n}", "c{n}_liver_pred"),
        ("c{n}", "liver/c{n}"),
        ("c{n}", "liver_c{n}"),
        ("c{n}", "c{n}_ct_liver"),
        ("scan_{word}", "scan_{word}_liver"),
        ("sub-0{n}", "sub-0{n}/anat/sub-0{n}_space-orig_T2w_label-liver_seg"),
    ],
)
@pytest.mark.parametrize("value", [1, 2, 255])
def test_one_organs_file_is_that_organ(tmp_path, reference, name, value):
    write_livers(tmp_path / "p", name, value)
    dice = score(tmp_path, reference, "").summary["dice"]
    assert (dice["spleen"], dice["liver"]) == pytest.approx((0, 0.85))


def test_an_organs_name_within_an_id_says_nothing_of_the_labels(tmp_path):
    for n in (1, 2):
        plain.save(tmp_path / f"p/liver_{n}.nii.gz", mask(n) * (mask(n) == 1), AFFINE)
    assert score(tmp_path, "liver_{n}", "").summary["dice"]["spleen"] == pytest.approx(0.85)


def test_one_organ_under_an_unknown_name_is_not_taken_for_label_1(tmp_path):
    write_livers(tmp_path / "p", "c{n}/hepar")
    (problem,) = problems(tmp_path, "c{n}", "")
    assert (problem.code, "--label-map 1:" in problem.message) == ("unknown_region", True)
    dice = score(tmp_path, "c{n}", "", label_map="1:2").summary["dice"]
    assert dice["liver"] == pytest.approx(0.85)


def test_a_label_map_named_after_an_organ_may_hold_only_the_label_1(tmp_path):
    plain.save(tmp_path / "p/c1/liver.nii.gz", mask() * (mask() == 1), AFFINE)
    plain.save(tmp_path / "p/c2/liver.nii.gz", mask(), AFFINE)
    assert score(tmp_path, "c{n}", "").summary["dice"]["spleen"] == 1


def test_one_folder_of_structures_is_the_only_case(tmp_path):
    write(tmp_path / "p", "c{n}/{s} +c{n}/aorta", shifted=True)
    reference = plain.save(tmp_path / "any.nii.gz", mask(), AFFINE)
    result = segboard.score(reference, tmp_path / "p/c1", ORGANS)
    assert result.summary["dice"]["mean"] == pytest.approx(0.9)


def test_a_structure_under_another_name_is_not_taken_as_empty(tmp_path):
    write(tmp_path / "p", "c{n}/{s}")
    (tmp_path / "p/c2/liver.nii.gz").rename(tmp_path / "p/c2/hepar.nii.gz")
    (problem,) = problems(tmp_path, "c{n}", "")
    assert "no file for liver" in problem.message
    assert "hepar" in problem.message


def test_regions_files_nest_and_other_overlaps_get_a_note(tmp_path):
    truth = mask()
    reference = plain.save(tmp_path / "c1.nii.gz", truth, AFFINE)
    for name, labels in segboard.load_protocol("kits23").regions.items():
        plain.save(tmp_path / f"p/c1/{name}.nii.gz", np.isin(truth, labels).view("u1"), AFFINE)
    result = segboard.score(reference, tmp_path / "p", "kits23")
    assert result.summary["dice"]["mean"] == 1
    assert "overlap" not in str(result.notes)
    for name, where in {"spleen": truth > 0, "liver": truth == 2}.items():
        plain.save(tmp_path / f"q/c1/{name}.nii.gz", where.view("u1"), AFFINE)
    assert "liver over spleen" in str(segboard.score(reference, tmp_path / "q", ORGANS).notes)


@pytest.mark.parametrize("odd", ["c3/export_Segm", "c3_segm", "c3/visit_1", "c3_gt (1)"])
def test_a_mask_with_an_odd_name_does_not_vanish(tmp_path, odd):
    plain.save(tmp_path / f"r/{odd}.nii.gz", mask(), AFFINE)
    (problem,) = problems(tmp_path, "c{n}/c{n}_seg ~c{n}/c{n}_flair", "c{n}")
    assert (problem.code, problem.file) == ("stray_mask", f"{odd}.nii.gz")
    assert len(score(tmp_path, "", "", cases=["c1", "c2"]).cases) == 2


def test_scans_of_a_case_without_a_mask_get_a_note(tmp_path):
    plain.save(tmp_path / "r/c3/c3_flair.nii.gz", SCAN, AFFINE)
    (note,) = score(tmp_path, "c{n}/c{n}_seg ~c{n}/c{n}_flair", "c{n}").notes
    assert note.endswith("c3/c3_flair.nii.gz")


@pytest.mark.parametrize(
    ("reference", "predictions", "option", "pattern"),
    [
        ("c{n}/mri/aseg +c{n}/mri/brain_mask", "c{n}", "reference_pattern", "{id}/mri/aseg"),
        ("first/c{n} +second/c{n}", "c{n}", "reference_pattern", "first/{id}"),
        ("c{n}", "c{n}_final +c{n}_raw", "pattern", "{id}_final"),
        ("c{n}", "c{n}/labels/{s} c{n}/masks/{s}", "pattern", "{id}/labels/{label}"),
    ],
)
def test_a_refusal_proposes_the_pattern_that_settles_it(
    tmp_path, reference, predictions, option, pattern
):
    first = problems(tmp_path, reference, predictions)[0]
    assert f"--{option.replace('_', '-')} '{pattern}'" in first.message
    result = score(tmp_path, "", "", **{option: pattern})
    assert result.summary["dice"]["mean"] == pytest.approx(0.85)


@pytest.mark.parametrize("pattern", ["labels/{label}", "{id}/{name}", "{id}*a*b*c"])
def test_a_wrong_pattern_is_refused(tmp_path, pattern):
    assert problems(tmp_path, "c{n}", "c{n}", pattern=pattern)[0].code == "bad_declaration"
    assert problems(tmp_path, "", "", reference_pattern=pattern)[0].code == "bad_protocol"


def test_inspect_finds_structures_without_a_protocol(tmp_path):
    folder = write(tmp_path, "s{n}/segmentations/{s} ~s{n}/ct")
    for options in ([], ["--pattern", "{id}/segmentations/{label}"]):
        outcome = CliRunner().invoke(main, ["inspect", str(folder), "--json", *options])
        found = json.loads(outcome.stdout)
        assert (outcome.exit_code, found["left_out"]) == (0, ["s1/ct.nii.gz", "s2/ct.nii.gz"])
        assert found["cases"]["s2"]["labels"] == {"Kidney-Left": 120, "liver": 120, "spleen": 120}
        assert found["cases"]["s2"]["grid"]["shape"] == list(SHAPE)


def test_inspect_shows_the_good_cases_beside_the_problems(tmp_path):
    folder = write(tmp_path, "c{n}_seg")
    (folder / "c2_seg.nii.gz").write_bytes(b"")
    outcome = CliRunner().invoke(main, ["inspect", str(folder)])
    assert outcome.exit_code == 1
    assert outcome.stdout.splitlines()[2].split()[:4] == [
        "c1",
        "c1_seg.nii.gz",
        "14×12×6",
        "0.8×0.9×2.5",
    ]
    assert "Labels: 1, 2, 3." in outcome.stdout
    assert "c2_seg.nii.gz: is truncated" in outcome.stderr


@pytest.mark.parametrize(
    ("files", "cases", "found"),
    [
        ("c{n}_0000 c{n}_0001 +c{n}_seg", None, {"0000": "c1_0000", "0001": "c1_0001"}),
        (
            "c{n}/c{n}-t2f c{n}/c{n}-t1c +c{n}/c{n}_gtv",
            ["c1"],
            {"t1c": "c1/c1-t1c", "t2f": "c1/c1-t2f"},
        ),
        ("c{n}/CT c{n}/SUV +c{n}/SEG", ["c1"], {"ct": "c1/CT", "suv": "c1/SUV"}),
        ("volume-{n} +segmentation-{n}", ["segmentation-1"], {"scan": "volume-1"}),
        ("imagesTr/c{n}_0000 +labelsTr/c{n}", ["c1"], {"scan": "imagesTr/c1_0000"}),
        ("c_00{n}_0000", ["c_001_0000"], {"scan": "c_001_0000"}),
        ("c{n}_ct c{n}_mr", ["c1_mr"], {"scan": "c1_mr"}),
        ("SegTHOR_{n}", None, {"scan": "SegTHOR_1"}),
        ("la_0000 la_000{n}", None, {"scan": "la_0000"}),
        ("c{n}/ct +c{n}/liver +c{n}/spleen", ["c1"], {"scan": "c1/ct"}),
    ],
)
def test_a_cases_scans_are_found_without_its_masks(tmp_path, files, cases, found):
    with ScanSet(write(tmp_path, files), {}, cases, ORGANS) as scans:
        first = [file.name.removesuffix(".nii.gz") for file in next(iter(scans.files.values()))]
        assert dict(zip(scans.modalities, first, strict=True)) == found


def test_channels_are_in_the_protocols_order_unless_dataset_json_names_them(tmp_path):
    folder, modalities = write(tmp_path, "~c{n}_0000 ~c{n}_0001"), {"T1": ["t1"], "FLAIR": ["t2f"]}
    for first in ("c1_0000.nii.gz", "c1_0001.nii.gz"):
        with ScanSet(folder, modalities, None) as scans:
            assert scans.files["c1"][0].name == first
        (folder / "dataset.json").write_text('{"channel_names": {"0": "FLAIR", "1": "T1w"}}')


def test_a_structure_is_found_whose_last_letter_has_a_form_of_its_own():
    name = "\N{GREEK CAPITAL LETTER OMEGA}\N{GREEK CAPITAL LETTER SIGMA}"
    labels = {"liver": 1, name: 2}
    protocol = Protocol.checked({"name": "own", "labels": labels, "metrics": {"dice": {}}})
    found = StructureNames(protocol).among([f"1_{name}.nii.gz"], lambda _file: {1})
    assert [its.name for its in found.files.values()] == [name]
