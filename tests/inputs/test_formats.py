"""Files as other tools write them: detached headers, encodings, units, cines and segments."""

import io
import math

import nibabel as nib
import nrrd
import numpy as np
import pytest
import SimpleITK

import segboard
from segboard.protocols import parse_protocol
from segboard.scoring.prepared_references import load_reference, prepare_references
from tests import plain
from tests.hostile import zipped
from tests.inputs import writers
from tests.inputs.writers import LPS, tarred, write_itk, write_slicer

NAME = "Brain_001"


def protocol(top="", labels="a = 1", metrics="dice = {}\nhd = {}"):
    return parse_protocol(f'name = "own"\n{top}\n[labels]\n{labels}\n[metrics]\n{metrics}')


def files_of(folder):
    return {f"run/{path.name}": path.read_bytes() for path in folder.iterdir()}


def with_pynrrd(b, ending="nrrd", scale=1, **fields):
    lps = (LPS @ b.affine)[:3] * scale
    header = {"space": "LPS", "space directions": lps[:, :3].T, "space origin": lps[:, 3]}
    path = b.folder / f"{NAME}.{ending}"
    nrrd.write(str(path), np.int16(b.mask), header | fields)
    return path


def edited(path, old, new):
    content = path.read_bytes()
    assert old in content
    path.write_bytes(content.replace(old, new, 1))
    return path


def skipping(b, ending, field, before):
    """A raw file that has something before its voxels."""
    path = write_itk(b.folder / f"{NAME}.{ending}", b.mask, b.affine, compress=False)
    raw = path.with_suffix(".raw")
    raw.write_bytes(before + raw.read_bytes())
    last = b"data file" if ending == "nhdr" else b"ElementDataFile"
    return edited(path, last, field + b"\n" + last)


def as_hex(b):
    header, _, voxels = writers.nrrd(b.mask, b.affine).partition(b"\n\n")
    text = header.replace(b"raw", b"HEX") + b"\n\n" + voxels.hex("\n", 35).encode()
    return b.write(f"{NAME}.nrrd", text)


def text_metaimage(b):
    path = write_itk(b.folder / f"{NAME}.mha", b.mask, b.affine, compress=False)
    text = " ".join(map(str, b.mask.ravel("F"))).encode()
    return edited(edited(path, b.mask.tobytes("F"), text), b"Data = True", b"Data = False")


def metaimage_in_cm(b):
    path = write_itk(b.folder / f"{NAME}.mha", b.mask, np.diag([0.1, 0.1, 0.1, 1]) @ b.affine)
    return edited(path, b"ElementType", b"DistanceUnits = cm\nElementType")


def mgz(b):
    nib.save(nib.MGHImage(np.int32(b.mask), b.affine), path := b.folder / f"{NAME}.mgz")
    return path


def cropped_slicer(b):
    b.mask[:3] = b.mask[:, :, 7:] = 0
    affine = b.affine.copy()
    affine[:, 3] = affine @ [3, 0, 0, 1]
    part, affine = plain.turned(b.mask[3:, :, :7], affine, (1, 0, 2), (True, False, False))
    segments = [("ET", 0, 4), ("ED", 0, 2), ("NCR", 0, 1)]
    return write_slicer(b.folder / f"{NAME}.seg.nrrd", part, affine, segments)


def empty_slicer(b):
    b.mask[:] = 0
    fields = {"Segment0_Name": "Segment_1", "Segment0_Extent": "0 -1 0 -1 0 -1"}
    return write_itk(b.folder / f"{NAME}.seg.nrrd", b.mask[:1, :1, :1], np.eye(4), fields=fields)


FORMS = {
    "mgz": mgz,
    "mhd": lambda b: write_itk(b.folder / f"{NAME}.mhd", b.mask, b.affine, compress=False),
    "mhd, compressed": lambda b: write_itk(b.folder / f"{NAME}.mhd", b.mask, b.affine),
    "mhd, renamed": lambda b: write_itk(b.folder / "a.mhd", b.mask, b.affine).rename(
        b.folder / f"{NAME}.mhd"
    ),
    "mhd with an offset": lambda b: skipping(b, "mhd", b"HeaderSize = 3", b"abc"),
    "mhd, voxels last": lambda b: skipping(b, "mhd", b"HeaderSize = -1", b"abc"),
    "mha as text": text_metaimage,
    "mha in cm": metaimage_in_cm,
    "nhdr": lambda b: write_itk(b.folder / f"{NAME}.nhdr", b.mask, b.affine),
    "nhdr by pynrrd": lambda b: with_pynrrd(b, "nhdr", encoding="bzip2"),
    "nhdr as text": lambda b: with_pynrrd(b, "nhdr", encoding="ascii"),
    "nhdr with skips": lambda b: skipping(b, "nhdr", b"line skip: 2\nbyteskip: 1", b"a\nb\nc"),
    "nhdr, voxels last": lambda b: skipping(b, "nhdr", b"byte skip: -1", b"abc"),
    "nrrd, voxels last": lambda b: edited(
        with_pynrrd(b, encoding="raw"), b"\n\n", b"\nbyte skip: -1\n\nabc"
    ),
    "nrrd as text": lambda b: with_pynrrd(b, encoding="ascii"),
    "nrrd as hex": as_hex,
    "nrrd in microns": lambda b: with_pynrrd(b, scale=1000, **{"space units": ["microns"] * 3}),
    "nrrd with spaces and odd keys": lambda b: edited(
        edited(with_pynrrd(b), b",", b", "), b"\n\n", b"\na:b:=1\na:c:=2\nsizes:=9\n\n"
    ),
    "Slicer, cropped": cropped_slicer,
    "Slicer, empty": empty_slicer,
}


@pytest.mark.parametrize("name", FORMS)
def test_scores_as_the_clean_file_alone_and_in_any_container(brain, tmp_path, name):
    path = FORMS[name](brain)
    clean = brain.score(plain.save(tmp_path / "clean.nii", brain.mask, brain.affine)).cases
    files = files_of(brain.folder)
    archives = [zipped(files), tarred(files, "w:bz2"), tarred(files, "w:xz")]
    for source in (path, brain.folder, *map(io.BytesIO, archives)):
        result = brain.score(source)
        assert result.cases == clean
    assert any("converted to mm" in note for note in result.notes) == (" in " in name)


@pytest.mark.parametrize(
    "target", ["../a.raw", "inner/a.raw", "/a.raw", "a.nii", "LIST", "link.raw"]
)
def test_a_detached_header_reaches_only_a_data_file_beside_it(brain, target):
    path = write_itk(brain.folder / f"{NAME}.mhd", brain.mask, brain.affine, compress=False)
    (brain.folder / "inner").mkdir()
    for name in ("../a.raw", "inner/a.raw", "a.nii"):
        brain.write(name, brain.mask.tobytes("F"))
    (brain.folder / "link.raw").symlink_to("../a.raw")
    edited(path, f"{NAME}.raw".encode(), target.encode())
    for source in (path, brain.folder):
        assert [p.code for p in brain.problems(source)] in (["external_data"], ["link"])


@pytest.mark.parametrize("write", [cropped_slicer, empty_slicer])
def test_a_cropped_slicer_reference_has_the_grid_that_its_header_names(brain, tmp_path, write):
    extents = [index for length in brain.mask.shape for index in (0, length - 1)]
    geometry = ";".join(map(str, [*brain.affine.ravel(), *extents]))
    field = f"\nSegmentation_ConversionParameters:=Reference image geometry|{geometry};|Text&\n\n"
    reference = edited(write(brain), b"\n\n", field.encode())
    given = brain.save(np.roll(brain.mask, -2, axis=0))
    clean = plain.save(tmp_path / f"{NAME}.nii", brain.mask, brain.affine)
    ours, expected = (segboard.score(r, given, "brats2020").summary for r in (reference, clean))
    assert plain.flat(ours) == pytest.approx(plain.flat(expected))


def test_an_unknown_unit_is_refused(brain):
    (problem,) = brain.problems(with_pynrrd(brain, **{"space units": ["furlong"] * 3}))
    assert "'furlong'" in problem.message


@pytest.mark.parametrize("order", [1, -1])
def test_overlapping_segments_are_refused_in_either_order(brain, order):
    layers = np.uint8(np.stack([brain.mask > 0, brain.mask == 4], axis=-1))
    segments = [("ED", 0, 1), ("NCR", 1, 1)][::order]
    (problem,) = brain.problems(
        write_slicer(brain.folder / "a.nrrd", layers, brain.affine, segments)
    )
    assert problem.code == "overlapping_segments"


def test_one_segment_without_a_name_is_a_binary_protocols_region(brain):
    path = write_slicer(
        brain.folder / "a.nrrd", np.sign(brain.mask), brain.affine, [("Segment_1", 0, 1)]
    )
    clean = brain.score(brain.save(), "brats2020-binary").cases
    assert brain.score(path, "brats2020-binary").cases == clean


@pytest.mark.parametrize("highest", [1, 26, 117, 208, 254])
@pytest.mark.parametrize("dtype", ["u1", "i2"])
def test_labels_that_nibabel_scaled_into_the_references_type(tmp_path, highest, dtype):
    mask = (np.arange(600).reshape(10, 10, 6) % (highest + 1)).astype(dtype)
    reference = nib.load(plain.save(tmp_path / "a.nii", mask, np.eye(4)))
    nib.save(nib.Nifti1Image(mask * 1.0, reference.affine, reference.header), tmp_path / "b.nii")
    assert nib.load(tmp_path / "b.nii").dataobj.slope != 1
    labels = "\n".join(f"l{n} = {n}" for n in range(1, highest + 1))
    result = segboard.score(
        tmp_path / "a.nii", tmp_path / "b.nii", protocol("", labels, "dice = {}")
    )
    assert (result.summary["dice"]["mean"], result.kind) == (1, "labels")


def test_a_reference_with_an_ignore_label_scores_1_against_itself():
    mask = plain.boxes(np.random.default_rng(0), (9, 8, 7), [1, 2])
    assert segboard.score_arrays(mask, mask, protocol("ignore_label = 2"))["dice"]["a"] == 1


def test_a_wrong_shape_and_an_unknown_label_are_both_listed(brain):
    problems = brain.problems(brain.save(np.minimum(brain.mask, 3)[1:]))
    assert [problem.code for problem in problems] == ["wrong_shape", "unknown_label"]


def test_a_qform_that_disagrees_is_noted_or_where_it_matters_refused(brain):
    def save(array, sform, qform):
        image = nib.Nifti1Image(array, sform)
        image.set_qform(qform, "scanner")
        return brain.write("a.nii", image.to_bytes())

    flipped, mirrored = plain.turned(brain.mask, brain.affine, (0, 1, 2), (True, False, False))
    assert any(
        "qform" in note for note in brain.score(save(brain.mask, brain.affine, mirrored)).notes
    )
    (problem,) = brain.problems(save(flipped, mirrored, brain.affine))
    assert "sform and qform" in problem.message


@pytest.mark.parametrize("angles", [(0, 0, 0.5), (0.4, 0.3, 0.5), (1, -0.6, 0.2)])
@pytest.mark.parametrize("ending", ["nii.gz", "nrrd", "mha"])
def test_a_tilted_2d_case_that_itk_saved(brain, tmp_path, angles, ending):
    tilt = nib.affines.from_matvec(nib.eulerangles.euler2mat(*angles))
    reference = plain.save(tmp_path / "a.nii.gz", brain.mask[:, :, 4], tilt @ brain.affine)
    SimpleITK.WriteImage(SimpleITK.ReadImage(reference), given := tmp_path / f"b.{ending}")
    assert segboard.score(reference, given, "brats2020").summary["dice"]["mean"] == 1


def cine(shape, seed):
    rng, empty = np.random.default_rng(seed), np.zeros(shape, np.uint8)
    frames = [plain.boxes(rng, (*shape[:2], 4), [1, 2], 12)[:, :, : shape[2]] for _ in range(2)]
    return np.stack([empty, frames[0], empty, empty, frames[1]], axis=-1)


@pytest.mark.parametrize("slices", [1, 4])
@pytest.mark.parametrize("form", ["as it is", "flipped", "npy"])
def test_a_cine_scores_the_mean_of_its_labelled_frames(brain, tmp_path, slices, form):
    truth, given, own = (
        cine((12, 9, slices), 0),
        cine((12, 9, slices), 1),
        protocol("", "a = 1\nb = 2"),
    )
    given[..., 0] = 1  # a model segments every frame
    reference = plain.save(tmp_path / "a.nii", truth, brain.affine)
    image = nib.Nifti1Image(given, brain.affine)
    image = image.as_reoriented([[1, -1], [0, 1], [2, -1]]) if form == "flipped" else image
    path = (
        brain.write("a.npy", writers.npy(given))
        if form == "npy"
        else brain.write("a.nii", image.to_bytes())
    )
    frames = [
        plain.flat(
            segboard.score_arrays(truth[..., n], given[..., n], own, spacing=(0.8, 0.9, 2.5))
        )
        for n in (1, 4)
    ]
    expected = {key: (frames[0][key] + frames[1][key]) / 2 for key in frames[0]}
    assert plain.flat(segboard.score(reference, path, own).cases["a"]) == pytest.approx(expected)


def test_a_prepared_cine_keeps_its_frames(brain, tmp_path):
    reference = plain.save(tmp_path / "a.nii", cine((12, 9, 4), 0), brain.affine)
    report = prepare_references(reference, protocol("", "a = 1\nb = 2"), tmp_path / "out")
    (stored,) = (tmp_path / "out").iterdir()
    assert load_reference(stored.read_bytes()).grid.frames == report.grids["a"].frames == 5


@pytest.mark.parametrize("channels", [slice(None), slice(1, None)])
def test_a_one_hot_reference_is_no_cine(brain, tmp_path, channels):
    reference = plain.save(
        tmp_path / "a.nii", writers.one_hot(brain.mask)[..., channels], brain.affine
    )
    with pytest.raises(segboard.Refused, match="channels of 0 and 1"):
        segboard.score(reference, reference, "brats2020")


def test_an_nrrd_files_kinds_say_which_axes_are_not_in_space(tmp_path):
    truth = np.zeros((30, 12, 2), np.uint8)
    truth[2:6, 4:8, 0] = truth[22:26, 4:8, 1] = 1
    header = {"kinds": ["domain", "domain", "time"], "spacings": [0.5, 1, 1]}
    nrrd.write(reference := str(tmp_path / "a.nrrd"), truth, header)
    nrrd.write(given := str(tmp_path / "b.nrrd"), truth[..., ::-1], header)
    assert segboard.score(reference, given, protocol()).summary["hd"]["a"] == 10

    nrrd.write(reference, truth.T, {"kinds": ["list", "domain", "domain"]})
    with pytest.raises(segboard.Refused, match="channels"):
        segboard.score(reference, reference, protocol())


def test_a_flat_images_thickness_is_no_part_of_its_diagonal():
    mask = np.ones((24, 20, 1), np.uint8)
    values = segboard.score_arrays(mask, 0 * mask, protocol(), spacing=(1, 1, 999))
    assert values["hd"]["a"] == math.hypot(24, 20)


@pytest.mark.parametrize("is_soft", [False, True])
def test_a_padded_prediction_equals_its_voxels_pasted_into_the_reference(brain, is_soft):
    rng = np.random.default_rng(0)
    own = protocol("pad_predictions = true", "a = 1\nb = 2\nc = 4", "soft_dice = {}\nhd = {}")
    for _ in range(25):
        corner, shape, crop = (
            rng.integers(-9, 12, 3),
            rng.integers(5, 24, 3),
            [None, 8][rng.integers(2)],
        )
        part = plain.boxes(rng, tuple(shape), [1, 2, 4])
        whole = np.zeros((64, 64, 64), np.uint8)
        if is_soft:
            part = writers.one_hot(part) * 0.8 + 0.05
            whole = writers.one_hot(whole)
        whole[tuple(map(slice, corner + 9, corner + 9 + shape))] = part
        expected = brain.score(brain.save(whole[9:29, 9:26, 9:18]), own, crop=crop).cases[NAME]
        affine = brain.affine.copy()
        affine[:, 3] = affine @ [*corner + rng.uniform(-0.4, 0.4, 3), 1]
        turn = np.transpose([rng.permutation(3), rng.choice([-1, 1], 3)])
        path = brain.write("a.nii", nib.Nifti1Image(part, affine).as_reoriented(turn).to_bytes())
        assert plain.flat(brain.score(path, own, crop=crop).cases[NAME]) == pytest.approx(
            plain.flat(expected)
        )


def test_padding_never_resamples(brain):
    path = brain.save(brain.mask[1:], affine=brain.affine @ np.diag([1, 1, 1.1, 1]))
    (problem,) = brain.problems(
        path, protocol=protocol("pad_predictions = true", "a = 1\nb = 2\nc = 4")
    )
    assert problem.code == "wrong_shape"
