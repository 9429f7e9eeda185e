"""DICOM-SEG and RTSTRUCT score as the masks that they were made from."""

import numpy as np
import pydicom
import pytest
from pydicom.data import get_testdata_file
from skimage.measure import points_in_poly

import segboard
from segboard.io.formats.dicom.rtstruct import fill
from segboard.protocols import parse_protocol
from segboard.scoring.reference_set import ReferenceSet, reference_files
from tests import plain
from tests.inputs import dicom

each_kind = pytest.mark.parametrize("write", [dicom.seg, dicom.rtstruct])


def segments(mask):
    return {"ET": mask == 4, "ED": mask == 2, "NCR": mask == 1}


@each_kind
@pytest.mark.parametrize("axes", [(0, 1, 2), (1, 0, 2), (2, 1, 0), (0, 2, 1)])
def test_scores_as_the_clean_file_however_the_reference_is_turned(brain, write, axes):
    clean = brain.score(brain.save()).cases
    mask, affine = plain.turned(brain.mask, brain.affine, axes, (True, False, True))
    masks = segments(mask) | {"BODY": mask >= 0}
    result = brain.score(brain.write("a.dcm", write(masks, affine)))
    assert result.cases == clean
    assert any("left out: 'BODY'" in note for note in result.notes)


@each_kind
def test_a_reference_has_the_grid_of_its_scan(brain, tmp_path, write):
    brain.mask[:, :, :2] = 0
    (folder := tmp_path / "dicom").mkdir()
    (folder / "Brain_001.dcm").write_bytes(write(segments(brain.mask), brain.affine))
    other_series = dicom.scan((4, 4, 3), np.eye(4), "9.9")
    for number, image in enumerate(dicom.scan(brain.mask.shape, brain.affine) + other_series):
        (folder / f"{number * 7 % 13}.dcm").write_bytes(image)
    summary = segboard.score(folder, brain.save(), "brats2020").summary
    assert set(summary["dice"].values()) == {1}

    (folder / "1.dcm").unlink()
    with pytest.raises(segboard.Refused, match="slice of its scan missing"):
        segboard.score(folder, brain.save(), "brats2020")


@each_kind
def test_cases_are_matched_by_series_or_patient(brain, tmp_path, write):
    masks = {"a": brain.mask, "b": brain.mask[::-1]}
    for series, (case, mask) in enumerate(masks.items(), start=1):
        (folder := tmp_path / "dicom" / f"scan{series}").mkdir(parents=True)
        (folder.parent / f"{case}.dcm").write_bytes(
            write(segments(mask), brain.affine, f"1.{series}")
        )
        for number, image in enumerate(dicom.scan(mask.shape, brain.affine, f"1.{series}")):
            (folder / f"{number}.dcm").write_bytes(image)
    brain.write("b.dcm", write(segments(masks["a"]), brain.affine, "1.1"))
    brain.write("RS.7.dcm", write(segments(masks["b"]), brain.affine, "8.8", PatientID="B"))
    result = segboard.score(tmp_path / "dicom", brain.folder, "brats2020")
    assert (list(result.cases), result.summary["dice"]["mean"]) == (["a", "b"], 1)
    needed = reference_files(tmp_path / "dicom", segboard.load_protocol("brats2020"), ["b"])
    assert set(needed) == {"b.dcm", *(f"scan2/{number}.dcm" for number in range(9))}


def test_contours_without_their_scan_are_no_reference(brain):
    contours = brain.write("a.dcm", dicom.rtstruct(segments(brain.mask), brain.affine))
    with pytest.raises(segboard.Refused, match="no grid of their own"):
        segboard.score(contours, brain.save(), "brats2020")


@each_kind
@pytest.mark.parametrize("shift", [(0, 0, 0.5), (0, 0, 20), (100, 0, 0)])
def test_another_scans_segmentation_is_refused(brain, write, shift):
    moved = brain.affine.copy()
    moved[:, 3] = moved @ [*shift, 1]
    (problem,) = brain.problems(brain.write("a.dcm", write(segments(brain.mask), moved)))
    assert problem.code == "wrong_geometry"


@each_kind
def test_regions_nest_but_labels_may_not_overlap(brain, write):
    nested = {"ET": brain.mask == 4, "WT": brain.mask > 0, "TC": np.isin(brain.mask, [1, 4])}
    clean = brain.score(brain.save()).cases
    assert brain.score(brain.write("a.dcm", write(nested, brain.affine))).cases == clean
    overlapping = write(segments(brain.mask) | {"ED": brain.mask > 0}, brain.affine)
    (problem,) = brain.problems(brain.write("a.dcm", overlapping))
    assert problem.code == "overlapping_segments"


@pytest.mark.parametrize("name", ["liver_1frame.dcm", "liver_expb_1frame.dcm"])
def test_pydicoms_own_segmentation(name):
    path = get_testdata_file(name, download=False)
    protocol = parse_protocol('name = "a"\nlabels.liver = 1\nmetrics.dice = {}')
    with ReferenceSet(path, protocol) as references:
        (case,) = references.files
        mask = references.read(case).mask.to_array()
    np.testing.assert_array_equal(mask[:, :, 0].T, pydicom.dcmread(path).pixel_array)


def filled(outlines, size=(12, 10)):
    window, inside = fill([np.array(outline, float) for outline in outlines], size)
    canvas = np.zeros(size[::-1], bool)
    canvas[window] = inside
    return canvas


def test_filling_equals_a_point_in_polygon_test():
    rng, centres = np.random.default_rng(0), np.argwhere(np.ones((10, 12)))[:, ::-1]
    for _ in range(200):
        outlines = [rng.uniform(-3, 15, (rng.integers(3, 9), 2)) for _ in range(rng.integers(1, 4))]
        expected = sum(points_in_poly(centres, outline) for outline in outlines) % 2
        np.testing.assert_array_equal(filled(outlines).ravel(), expected)


def test_neighbours_share_no_voxel_on_their_border():
    left = filled([[(0.5, 0.5), (4, 0.5), (4, 6.5), (0.5, 6.5)]])
    right = filled([[(4, 0.5), (8.5, 0.5), (8.5, 6.5), (4, 6.5)]])
    assert ((left & right).sum(), (left | right).sum()) == (0, 8 * 6)


def test_an_outline_through_voxel_centres_includes_them():
    assert filled([[(1, 1), (5, 1), (5, 4), (1, 4)]]).sum() == 5 * 4
    assert filled([[(1, 1), (4, 4), (1, 4)]]).sum() == 10
    assert filled([[(3, 3)]]).sum() == 1
