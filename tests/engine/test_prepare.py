import nibabel as nib
import numpy as np
import pytest
from click.testing import CliRunner

import segboard
from segboard.cli import main
from segboard.protocols import parse_protocol
from tests import plain

AFFINE = np.array([[0, 0, -1.0, 4], [0, -1.0, 0, 5], [2.0, 0, 0, 6], [0, 0, 0, 1]])  # axial first


def plain_slices(channels, axial):
    cropped = np.stack([np.moveaxis(plain.window(c, axial, 128), axial, 0) for c in channels], 1)
    short = [128 - n for n in cropped.shape[2:]]
    return np.pad(cropped, [(0, 0), (0, 0), *((n // 2, n - n // 2) for n in short)])


def plain_ct(scan):
    windowed = scan.astype(np.float64).clip(-160, 240)
    return (windowed - windowed.mean()) / windowed.std()


def plain_mri(scan):
    inside = scan[scan != 0].astype(np.float64)
    return np.where(scan != 0, (scan - inside.mean()) / inside.std(), 0)


def send_back(folder, array):
    folder.mkdir(exist_ok=True)
    np.savez(folder / "example.npz", slices=array)
    return folder


@pytest.fixture
def brain(tmp_path):
    """A synthetic MRI as BraTS lays it out, with one axis longer than the crop and one shorter."""
    rng = np.random.default_rng(0)
    shape = (6, 141, 101)
    mask = plain.boxes(rng, shape, [1, 2, 4], 9)
    scans = [
        np.int16(rng.normal(300 * n, 80, shape) * (rng.random(shape) < 0.7)) for n in (1, 2, 3, 4)
    ]
    for ending, array in zip(["t1", "t1ce", "t2", "flair", "seg"], [*scans, mask], strict=True):
        stored = (
            plain.turned(array, AFFINE, (2, 1, 0), (1, 0, 0)) if ending == "t2" else (array, AFFINE)
        )
        plain.save(tmp_path / f"set/example/example_{ending}.nii.gz", *stored)
    return tmp_path / "set", scans, mask


def test_real_ct(data, tmp_path):
    labels = "\n".join(f"label_{value} = {value}" for value in range(1, 118))
    protocol = parse_protocol(f'name = "total"\ncrop = 128\n[labels]\n{labels}\n[metrics.dice]')
    images, reference = data / "totalseg/images", data / "totalseg/reference"
    (path,) = segboard.prepare(images, tmp_path / "out", protocol, labels=reference)
    scan, mask = (
        np.asanyarray(nib.load(f / "example.nii.gz").dataobj) for f in (images, reference)
    )
    with np.load(path) as saved:
        np.testing.assert_allclose(saved["images"], plain_slices([plain_ct(scan)], 2), atol=1e-6)
        masks = saved["masks"]
    assert np.array_equal(masks, plain_slices([mask == value for value in range(118)], 2))
    result = segboard.score(reference, send_back(tmp_path / "back", masks), protocol)
    assert set(result.summary["dice"].values()) == {1}


def test_mri_through_the_command(brain, tmp_path):
    folder, scans, mask = brain
    arguments = [folder, tmp_path / "out", "--protocol", "iac-brats", "--labels", folder]
    assert CliRunner().invoke(main, ["prepare", *map(str, arguments)]).exit_code == 0
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["example.npz"]
    with np.load(tmp_path / "out/example.npz") as saved:
        images, masks = saved["images"], saved["masks"]
    assert (images.shape, images.dtype) == ((6, 4, 128, 128), np.float32)
    np.testing.assert_allclose(images, plain_slices(map(plain_mri, scans), 0), atol=1e-6)
    assert np.array_equal(masks, plain_slices([mask == value for value in (0, 1, 2, 4)], 0))
    for output in (masks, np.float32(masks), masks.argmax(axis=1)):
        result = segboard.score(folder, send_back(tmp_path / "back", output), "iac-brats")
        assert list(plain.flat(result.summary).values()) == pytest.approx([1] * 10)


def test_padding_is_scored_by_neither_the_command_nor_the_accumulator(brain, tmp_path):
    folder, _, mask = brain
    (path,) = segboard.prepare(folder, tmp_path / "out", "iac-brats", labels=folder)
    masks = np.load(path)["masks"]
    softmax = plain.softmax_of(np.random.default_rng(1), masks.argmax(axis=1), [1, 2, 3])
    inside = softmax[:, :, 13:114]
    expected = plain.iac_scores(plain.window(mask, 0, 128), inside, {"NCR": 1, "ED": 2, "ET": 4})
    del expected["recipe_dice"]
    output = np.moveaxis(softmax, 3, 1).copy()
    accumulator = segboard.Accumulator("iac-brats")
    accumulator.add(["example"] * 6, masks, output)
    from_file = segboard.score(folder, send_back(tmp_path / "back", output), "iac-brats")
    for result in (from_file, accumulator.result()):
        assert plain.flat(result.summary) == pytest.approx(plain.flat(expected), rel=1e-9)


@pytest.mark.parametrize(("lowest", "normalize"), [(-1000, plain_ct), (0, plain_mri)])
def test_amos_tells_ct_from_mri(tmp_path, lowest, normalize):
    scan = np.random.default_rng(2).integers(lowest, 900, (4, 130, 20), np.int16)
    plain.save(tmp_path / "set/amos_0001_0000.nii.gz", scan, AFFINE)
    (path,) = segboard.prepare(tmp_path / "set", tmp_path / "out", "iac-amos")
    assert path.name == "amos_0001.npz"
    with np.load(path) as saved:
        assert list(saved) == ["images"]
        np.testing.assert_allclose(saved["images"], plain_slices([normalize(scan)], 0), atol=1e-6)


def test_a_missing_modality_is_named(brain, tmp_path):
    (brain[0] / "example/example_flair.nii.gz").unlink()
    with pytest.raises(segboard.Refused, match="example has no FLAIR"):
        segboard.prepare(brain[0], tmp_path / "out", "iac-brats")


def test_a_window_that_loses_the_foreground_is_refused(tmp_path):
    mask = np.zeros((2, 200, 200), np.uint8)
    mask[:, :40, 100] = 1
    plain.save(tmp_path / "set/case_1/segmentation.nii.gz", mask, AFFINE)
    plain.save(tmp_path / "set/case_1/imaging.nii.gz", np.int16(mask), AFFINE)
    arguments = tmp_path / "set", tmp_path / "out", "iac-kits"
    with pytest.raises(segboard.Refused, match=r"only 10\.0%"):
        segboard.prepare(*arguments, labels=tmp_path / "set")
    (path,) = segboard.prepare(*arguments, labels=tmp_path / "set", crop="none")
    assert (path.name, np.load(path)["masks"].shape) == ("case_1.npz", (2, 4, 200, 200))
