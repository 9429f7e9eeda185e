"""PNG, BMP and TIFF, with and without [pixels]."""

import gc

import numpy as np
import pytest
import SimpleITK
from PIL import Image

import segboard
from segboard.protocols import parse_protocol
from segboard.scoring.prepared_references import load_reference, prepare_references
from tests import plain
from tests.inputs.writers import write_itk

MASK = plain.boxes(np.random.default_rng(1), (14, 19, 2), [1, 2], 12)[:, :, 0]
TOML = 'name = "own"\nlabels = { cup = 1, rim = 2 }\nmetrics.dice = {}\n'
PLAIN = parse_protocol(TOML)
BY_GREY = parse_protocol(TOML + "pixels = { cup = [0, 0], rim = [1, 254] }")
GREYS = np.uint8([255, 0, 128])


def score(tmp_path, image, protocol, ending="png", truth=MASK):
    np.save(tmp_path / "a.npy", truth)
    image.save(path := tmp_path / f"b.{ending}")
    return segboard.score(tmp_path / "a.npy", path, protocol)


def with_palette(colours):
    image = Image.fromarray(MASK)
    image.putpalette(np.uint8(colours).tobytes())
    return image


@pytest.mark.parametrize("ending", ["png", "bmp", "tif"])
@pytest.mark.parametrize(
    ("image", "protocol"),
    [
        (Image.fromarray(MASK), PLAIN),
        (Image.fromarray(MASK).convert("RGB"), PLAIN),
        (with_palette([(0, 0, 0), (255, 0, 0), (0, 9, 0)]), PLAIN),
        (Image.fromarray(GREYS[MASK]), BY_GREY),
        (Image.fromarray(GREYS[MASK]).convert("RGBA"), BY_GREY),
        (with_palette(GREYS.repeat(3)), BY_GREY),
    ],
)
def test_axes_are_row_and_column_and_greys_are_labels(tmp_path, image, protocol, ending):
    assert set(np.unique(MASK)) == {0, 1, 2}
    assert set(score(tmp_path, image, protocol, ending).summary["dice"].values()) == {1}


def test_one_bit_is_0_and_255_and_16_bits_are_kept(tmp_path):
    result = score(tmp_path, Image.fromarray(MASK != 1), BY_GREY, truth=MASK % 2)
    assert result.summary["dice"]["cup"] == 1
    wide = parse_protocol(TOML + "pixels = { cup = [300, 300], rim = [600, 600] }")
    assert (
        score(tmp_path, Image.fromarray(np.uint16(MASK) * 300), wide).summary["dice"]["mean"] == 1
    )


def test_greys_that_look_like_labels_get_a_note(tmp_path):
    for greys, is_noted in ((MASK % 2, True), (MASK, False), (0 * MASK, False)):
        notes = score(tmp_path, Image.fromarray(greys), BY_GREY).notes
        assert any("only greys are 0 and 1" in note for note in notes) == is_noted


@pytest.mark.parametrize(
    ("image", "ending", "words"),
    [
        (Image.fromarray(np.dstack([MASK, MASK, 0 * MASK])), "png", "colours"),
        (Image.fromarray(np.dstack([0 * MASK, MASK])), "png", "transparency"),
        (with_palette([(0, 0, 0), (255, 0, 0), (0, 9, 0)]), "png", "colours"),
        (Image.fromarray(MASK[1:]), "bmp", "13×19"),
    ],
)
def test_refused(tmp_path, image, ending, words):
    with pytest.raises(segboard.Refused, match=words):
        score(tmp_path, image, BY_GREY, ending)


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("cup = [0, 9], rim = [9, 20]", "shares the grey 9"),
        ("cup = [3, 0], rim = [9, 20]", "lowest grey"),
        ("cup = [0, 0]", "none for rim"),
        ("cup = [0, 0], rim = [1, 2], disc = [3, 4]", r"not in \[labels\]"),
    ],
)
def test_mistakes_in_pixels(table, words):
    with pytest.raises(segboard.Refused, match=words):
        parse_protocol(TOML + f"pixels = {{ {table} }}")


def test_a_stacks_axes_are_told_by_their_lengths_or_declared(brain):
    clean = brain.score(brain.save()).cases
    assert brain.score(write_itk(brain.folder / "a.tif", brain.mask, np.eye(4))).cases == clean

    square = brain.mask[:17]
    plain.save(brain.reference / "Brain_001_seg.nii.gz", square, brain.affine)
    stack = write_itk(brain.folder / "a.tif", square, np.eye(4))
    assert [problem.code for problem in brain.problems(stack)] == ["ambiguous_layout"]
    assert brain.score(stack, layout="jik").summary["dice"]["mean"] == 1
    assert segboard.score(stack, stack, "brats2020").summary["dice"]["mean"] == 1


def test_a_folder_of_slices_is_a_stack_on_either_side(tmp_path):
    masks = {
        case: plain.boxes(np.random.default_rng(n), (7, 9, 10 + 2 * n), [1, 2])
        for n, case in enumerate(("kidney_a", "kidney_b"))
    }
    for case, mask in masks.items():
        plain.save(tmp_path / f"whole/{case}.nii", mask, np.eye(4))
        (folder := tmp_path / "slices" / case).mkdir(parents=True)
        for index in range(mask.shape[2]):
            Image.fromarray(mask[:, :, index]).save(folder / f"slice_{index}.png")
    for sides in (("whole", "slices"), ("slices", "whole"), ("slices", "slices")):
        result = segboard.score(*(tmp_path / side for side in sides), PLAIN)
        assert (list(result.cases), result.summary["dice"]["mean"]) == (list(masks), 1)
    assert "taken as the slices of one volume" in str(result.notes)
    (folder / "slice_5.png").unlink()
    with pytest.raises(segboard.Refused):
        segboard.score(tmp_path / "slices", tmp_path / "slices", PLAIN)


def test_previews_beside_volumes_are_no_masks(brain):
    clean = brain.score(brain.save()).cases
    for path in (brain.reference / "overview_seg.png", brain.folder / "Brain_001.png"):
        Image.fromarray(MASK).save(path)
    assert brain.score().cases == clean


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_no_damaged_png_is_scored(tmp_path, mode):
    Image.fromarray(MASK).convert(mode).save(whole := tmp_path / "a.png")
    content, given = whole.read_bytes(), tmp_path / "b.png"
    for at in range(len(content)):
        given.write_bytes(content[:at] + bytes([content[at] ^ 4]) + content[at + 1 :])
        with pytest.raises(segboard.Refused):
            segboard.score(whole, given, PLAIN)


@pytest.mark.parametrize("greys", [[255, 0, 128], [0, 255, 128], [0, 2, 4]])
def test_a_palette_that_only_packs_greys_gives_no_labels(tmp_path, greys):
    """Optimizers and `quantize` number the greys in any order, such as white first."""
    with pytest.raises(segboard.Refused, match="palette"):
        score(tmp_path, with_palette(np.repeat(greys, 3)), PLAIN)


@pytest.mark.parametrize("greys", [[0, 1, 2], [0, 128, 255]])
def test_a_palette_may_show_labels_in_rising_greys(tmp_path, greys):
    assert score(tmp_path, with_palette(np.repeat(greys, 3)), PLAIN).summary["dice"]["mean"] == 1


@pytest.mark.parametrize(
    ("name", "description"),
    [
        ("a.png", ""),
        ("a.tif", "ImageJ=1.54f\nimages=4\nchannels=2\nslices=2\nhyperstack=true\n"),
        ("a.tif", "ImageJ=1.54f\nimages=4\nframes=4\n"),
    ],
)
def test_frames_and_channels_are_no_slices(tmp_path, name, description):
    first, *others = (Image.fromarray(np.roll(MASK, shift)) for shift in range(4))
    first.save(
        path := tmp_path / name, save_all=True, append_images=others, description=description
    )
    with pytest.raises(segboard.Refused, match="frame"):
        segboard.score(path, path, PLAIN)


@pytest.mark.parametrize("step", [1, -1])
def test_a_square_picture_and_a_volume_need_their_axes_declared(tmp_path, step):
    """ITK's first axis is a picture's columns, and NumPy's is its rows."""
    square = MASK[:, :14]
    Image.fromarray(square).save(picture := tmp_path / "a.png")
    SimpleITK.WriteImage(SimpleITK.ReadImage(picture), volume := tmp_path / "a.nii.gz")
    sides = (picture, volume)[::step]
    with pytest.raises(segboard.Refused, match="--layout jik"):
        segboard.score(*sides, PLAIN)
    assert segboard.score(*sides, PLAIN, layout="jik").summary["dice"]["mean"] == 1


def test_a_prepared_reference_is_still_a_picture(tmp_path):
    Image.fromarray(MASK).save(tmp_path / "a.png")
    prepare_references(tmp_path / "a.png", PLAIN, tmp_path / "out")
    (stored,) = (tmp_path / "out").iterdir()
    assert load_reference(stored.read_bytes()).grid.is_picture


@pytest.mark.parametrize("ending", ["png", "bmp", "tif"])
def test_a_picture_is_freed_without_the_garbage_collector(tmp_path, ending):
    """The command collects so rarely that thousands of pictures would pile up."""

    def pictures():
        return sum(issubclass(type(each), Image.Image) for each in gc.get_objects())

    image = Image.fromarray(MASK).convert("RGB")
    score(tmp_path, image, PLAIN, ending)
    gc.disable()
    try:
        before = pictures()
        score(tmp_path, image, PLAIN, ending)
        assert pictures() == before
    finally:
        gc.enable()
