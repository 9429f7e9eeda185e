"""An input with two readings gets the right one or a refusal, and never a wrong score."""

import nibabel as nib
import numpy as np
import pytest
import SimpleITK

import segboard
from segboard.io.matching import Matcher
from segboard.scoring.manifest import Manifest
from segboard.scoring.prepared_references import (
    load_reference,
    prepare_references,
    reference_file_name,
)
from tests import plain
from tests.inputs.writers import one_hot, regions, write_slicer

NAME = "Brain_001"


def copy_with_itk(brain, reference):
    """The reference as its own prediction, saved the way nnU-Net saves one."""
    reference.to_filename(brain.reference / f"{NAME}_seg.nii.gz")
    scan = SimpleITK.ReadImage(brain.reference / f"{NAME}_seg.nii.gz")
    copy = SimpleITK.GetImageFromArray(SimpleITK.GetArrayFromImage(scan))
    copy.CopyInformation(scan)
    SimpleITK.WriteImage(copy, brain.folder / f"{NAME}.nii.gz")


def with_qform(brain, qform):
    image = nib.Nifti1Image(brain.mask, brain.affine)
    image.set_qform(qform, "scanner", update_affine=False)
    return image


def test_a_reference_without_orientation_takes_what_itk_makes_of_it(brain):
    reference = nib.Nifti1Image(brain.mask, None)
    reference.header.set_zooms((0.8, 0.9, 2.5))
    copy_with_itk(brain, reference)
    assert brain.score().summary["dice"]["mean"] == 1


def test_a_prediction_may_have_the_references_qform(brain, tmp_path):
    copy_with_itk(brain, with_qform(brain, np.diag([0.8, 0.9, 2.5, 1])))
    result = brain.score()
    assert result.summary["dice"]["mean"] == 1
    assert "sform and qform disagree" in result.notes[0]

    protocol = segboard.load_protocol("brats2020")
    grids = prepare_references(brain.reference, protocol, tmp_path).grids
    published = Manifest(protocol=protocol, grids=grids).model_dump_json()
    stored = load_reference((tmp_path / reference_file_name(NAME)).read_bytes()).grid
    assert Manifest.model_validate_json(published).grids[NAME] == stored
    assert stored.in_itk


def test_a_qform_that_mirrors_the_sform_never_flips_a_prediction(brain):
    _, mirrored = plain.turned(brain.mask, brain.affine, (0, 1, 2), (1, 0, 0))
    copy_with_itk(brain, with_qform(brain, mirrored))
    (problem,) = brain.problems()
    assert "either way round" in problem.message
    for cure in (brain.affine, np.eye(4)):
        assert brain.score(brain.save(affine=cure)).summary["dice"]["mean"] == 1


@pytest.mark.parametrize("label_map", ["2:0", "0:1,1:0", "1:2,2:1"])
def test_a_label_map_applies_to_a_binary_protocols_softmax(brain, label_map):
    options = {"protocol": "brats2020-binary", "label_map": label_map}
    expected = brain.score(brain.save(), **options)
    result = brain.score(brain.save(one_hot(brain.mask) * 0.8 + 0.05), **options)
    assert (result.cases, result.notes) == (expected.cases, expected.notes)


@pytest.mark.parametrize(
    ("channels", "options"),
    [
        (1, {"channels": "background"}),
        (1, {"label_map": "0:1,1:0"}),
        (4, {"label_map": "4:0"}),
        (4, {"label_map": "0:1"}),
    ],
)
def test_a_declaration_that_cannot_apply_to_binary_channels_is_refused(brain, channels, options):
    brain.save(one_hot(brain.mask)[..., :channels] * 0.8 + 0.05)
    (problem,) = brain.problems(protocol="brats2020-binary", **options)
    assert problem.code == "wrong_channels"


def test_binary_probabilities_as_models_save_them(brain):
    expected = brain.score(brain.save(), "brats2020-binary").cases
    np.savez(brain.folder / NAME, probabilities=one_hot(brain.mask).T)
    assert brain.score(protocol="brats2020-binary").cases == expected
    overshooting = np.where(brain.mask > 0, 1.0001, 0.3)
    assert brain.score(brain.save(overshooting), "brats2020-binary").cases == expected


def test_a_case_that_is_left_out_never_stands_in_for_a_listed_one(brain):
    plain.save(brain.reference / f"{NAME}_followup_seg.nii.gz", brain.mask, brain.affine)
    brain.save(name=f"{NAME}_followup.nii.gz")
    assert [problem.code for problem in brain.problems(cases=[NAME])] == ["missing_case"]
    brain.save(name="pred_1.nii.gz")
    assert f"pred_1.nii.gz as {NAME}" in brain.score(cases=[NAME]).notes[0]


def test_a_fold_is_not_a_numbered_case():
    matcher = Matcher(["1", "2"])
    assert matcher.case_of("fold_1/case_002.nii.gz") == "2"
    assert matcher.case_of("case_1/mask.nii.gz") == "1"


def test_a_damaged_reference_is_told_from_its_prediction(brain):
    path = brain.reference / f"{NAME}_seg.nii.gz"
    path.write_bytes(path.read_bytes()[:-12])
    (problem,) = brain.problems(brain.save())
    assert problem.file == f"the reference {path.name}"


def test_arrays_need_a_spacing_for_each_axis(brain):
    with pytest.raises(segboard.Refused, match="spacing for each"):
        segboard.score_arrays(brain.mask, brain.mask, "brats2020", spacing=(1, 2))


def test_another_window_is_not_taken_for_the_central_one(brain):
    nib.Nifti1Image(brain.mask, brain.affine).slicer[5:15, 4:14].to_filename(brain.save())
    (problem,) = brain.problems(protocol="iac-brats", crop=10)
    assert "(5, 4, 0), but the scored one starts at (5, 3, 0)" in problem.message


@pytest.mark.parametrize("width", [17, 20])
def test_a_flat_array_may_lack_the_first_axis_of_its_layout(brain, width):
    mask = brain.mask[:width, :, 4]
    plain.save(brain.reference / f"{NAME}_seg.nii.gz", mask, brain.affine)
    for layout, array in (("kji", mask.T), ("jik", mask.T), ("ckji", one_hot(mask).T)):
        np.save(brain.folder / NAME, array)
        assert brain.score(layout=layout).summary["dice"]["mean"] == 1


def test_a_reference_may_have_slicers_layers(brain):
    (brain.reference / f"{NAME}_seg.nii.gz").unlink()
    segments = [("WT", 0, 1), ("TC", 1, 1), ("ET", 2, 1)]
    layers = np.uint8(regions(brain.mask))
    write_slicer(brain.reference / f"{NAME}.seg.nrrd", layers, brain.affine, segments)
    assert brain.score(brain.save()).summary["dice"]["mean"] == 1


def test_region_channels_in_another_order_than_declared_get_a_note(real_brain):
    real_brain.save(regions(real_brain.mask, ("WT", "TC", "ET")) * 0.6 + 0.2)
    for order, is_wrong in (("WT,TC,ET", False), ("ET,TC,WT", True), ("TC,WT,ET", True)):
        assert ("check the order" in str(real_brain.score(channels=order).notes)) == is_wrong
