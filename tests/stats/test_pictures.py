"""The picture of a case shows the same anatomy, however its files order their voxels."""

import io

import numpy as np
import pytest
from PIL import Image

from segboard.io.alignment import ALL_ORIENTATIONS
from segboard.io.volume import Volume
from segboard.masks.runs import Runs
from segboard.problems import Refused
from segboard.protocols import load_protocol
from segboard.scoring.pictures import COLOURS, FALSE_POSITIVE, MISS, case_picture
from segboard.scoring.reference import Reference, read_mask

PROTOCOL = load_protocol("acdc")
SHAPE, AFFINE = (40, 20, 9), np.diag([1.0, 2.0, 5.0, 1.0])


def volume(values, affine=AFFINE, turn=ALL_ORIENTATIONS[0]):
    """The same points in the world, stored in another order."""
    to_source = np.diag([0.0, 0, 0, 1])
    for axis, (source, flip) in enumerate(zip(*turn, strict=True)):
        to_source[source, axis] = -1 if flip else 1
        to_source[source, 3] = values.shape[source] - 1 if flip else 0
    made = Volume.of_array(np.asfortranarray(turn.view(values)))
    made.affine = affine @ to_source
    made.spacing = tuple(np.linalg.norm(made.affine[:3, :3], axis=0))
    return made


def draw(truth, predicted, scan=None, region=None):
    reference = Reference.of("case", read_mask(truth, PROTOCOL), PROTOCOL)
    picture = case_picture(PROTOCOL, reference, Runs.from_array(predicted), region, scan)
    return picture, np.asarray(Image.open(io.BytesIO(picture.png)))


def where(pixels, outcome):
    return np.argwhere((pixels == COLOURS[outcome]).all(axis=2))


@pytest.fixture
def masks():
    truth, predicted = np.zeros((2, *SHAPE), np.uint8)
    truth[5:30, 5:15, 2] = predicted[5:30, 5:15, 2] = 1
    truth[30:38, 15:19, 6] = 2  # 8 mm square, at the patient's right front
    predicted[2:6, 1:3, 6] = 2
    return truth, predicted


def test_the_worst_slice_is_drawn_upright_and_in_proportion(masks):
    picture, pixels = draw(volume(masks[0]), masks[1])
    assert (picture.slice_number, picture.slice_count) == (7, 9)
    missed, extra = where(pixels, MISS), where(pixels, FALSE_POSITIVE)
    assert missed.max() < 128 < extra.min()
    height, width = np.ptp(missed, axis=0)
    assert abs(height - width) <= 1


def test_a_region_without_errors_shows_its_largest_slice(masks):
    picture, pixels = draw(volume(masks[0]), masks[1], region="RV")
    assert (picture.slice_number, len(where(pixels, MISS))) == (3, 0)


def test_every_order_of_voxels_gives_the_same_picture(masks):
    scan = np.random.default_rng(0).integers(0, 900, SHAPE).astype(np.int16)
    _, expected = draw(volume(masks[0]), masks[1], volume(scan))
    for turn, other in zip(ALL_ORIENTATIONS, np.roll(range(48), 7), strict=True):
        turned = volume(scan, turn=ALL_ORIENTATIONS[other])
        _, pixels = draw(volume(masks[0], turn=turn), turn.view(masks[1]), turned)
        assert (pixels == expected).all(), turn


def test_a_scan_is_placed_like_a_prediction(masks):
    scan = np.random.default_rng(0).random(SHAPE)
    shifted, tilted = AFFINE.copy(), AFFINE.copy()
    shifted[:3, 3], tilted[0, 1] = 70, 0.5
    drawn = [draw(volume(masks[0]), masks[1], volume(scan, at))[0] for at in (AFFINE, shifted)]
    assert drawn[0] == drawn[1] != draw(volume(masks[0]), masks[1])[0]
    with pytest.raises(Refused, match="another grid"):
        draw(volume(masks[0]), masks[1], volume(scan, tilted))


def test_a_2d_picture_stays_as_it_was_saved():
    truth, predicted = np.zeros((30, 60), np.uint8, order="F"), np.zeros((30, 60, 1), np.uint8)
    truth[:5, 50:], predicted[25:, :5] = 1, 1
    saved = Volume.of_array(truth)
    saved.convention = "picture"
    row, column = where(draw(saved, predicted)[1], MISS).mean(axis=0)
    assert row < 100 < 200 < column
