import numpy as np
import pytest

from segboard.io.alignment import ALL_ORIENTATIONS
from segboard.masks.grid import Box, Orientation
from segboard.masks.run_kernels import WORDS_PER_LEAP, WORDS_PER_STRIDE
from segboard.masks.runs import CHUNK_BYTES, Runs
from tests.plain import boxes


def random_mask(rng, shape=None):
    shape = shape or tuple(rng.choice([1, 2, 5, 9, 17, 40], 3).tolist())
    if rng.random() < 0.3:
        return rng.integers(0, 4, shape).astype(np.uint8)
    return boxes(rng, shape, [0, 1, 2, 3], rng.integers(0, 6))


def assert_holds(runs, array):
    """The runs are exactly the array's changes of value, so equal masks have equal runs."""
    voxels = array.ravel(order="F")
    starts = np.flatnonzero(np.r_[True, voxels[1:] != voxels[:-1]])
    assert runs.shape == array.shape
    np.testing.assert_array_equal(runs.starts, starts)
    np.testing.assert_array_equal(runs.classes, voxels[starts])
    np.testing.assert_array_equal(runs.to_array(), array)


@pytest.mark.parametrize("dtype", ["u1", "<i2", ">u2", "<f4", ">f4", ">i8", "<f8"])
def test_scanning_any_type(dtype):
    rng = np.random.default_rng(1)
    for shape in [*[None] * 30, (131, 67, 45), (131, 67, 45)]:
        mask = random_mask(rng, shape)
        assert_holds(Runs.from_array(mask.astype(dtype)), mask)


@pytest.mark.parametrize("dtype", ["u1", "u2", "f8"])
def test_a_lone_change_at_the_edge_of_any_block_is_found(dtype):
    """The scan passes over whole strides, leaps and chunks of equal values."""
    size, lanes = CHUNK_BYTES + 9999, 8 // np.dtype(dtype).itemsize
    blocks = (WORDS_PER_STRIDE, WORDS_PER_LEAP, 3 * WORDS_PER_LEAP, CHUNK_BYTES // 8)
    for at in [0, size - 1, *(words * lanes + side for words in blocks for side in (-1, 0, 1))]:
        for end in (at + 1, size):
            mask = np.full((size, 1, 1), 2, np.uint8)
            mask[at:end] = 1
            assert_holds(Runs.from_array(mask.astype(dtype)), mask)


def test_noise_spans_many_batches():
    noise = np.random.default_rng(2).integers(0, 3, (101, 103, 107)).astype(np.uint8)
    assert_holds(Runs.from_array(noise), noise)


def test_cropping_and_placing():
    rng = np.random.default_rng(3)
    for _ in range(300):
        mask = random_mask(rng)
        corner = tuple(int(rng.integers(n)) for n in mask.shape)
        ends = (int(rng.integers(1, n - c + 1)) for n, c in zip(mask.shape, corner, strict=True))
        box = Box(corner, tuple(ends))
        cropped = Runs.from_array(mask).cropped(box)
        assert_holds(cropped, mask[box.slices])
        kept = np.zeros_like(mask)
        kept[box.slices] = mask[box.slices]
        assert_holds(cropped.placed(corner, mask.shape), kept)


def test_turning():
    rng = np.random.default_rng(4)
    for turn in ALL_ORIENTATIONS * 4:
        mask, later = random_mask(rng), ALL_ORIENTATIONS[rng.integers(48)]
        expected = np.flip(mask.transpose(turn.axes), tuple(np.flatnonzero(turn.flips)))
        assert_holds(Runs.from_array(mask).turned(turn), expected)
        np.testing.assert_array_equal(turn.then(later).view(mask), later.view(expected))
        assert turn.then(turn.inverse()) == Orientation()


def test_foreground_box():
    rng = np.random.default_rng(5)
    for _ in range(200):
        mask = random_mask(rng)
        points = np.argwhere(mask)
        expected = (tuple(points.min(0)), tuple(np.ptp(points, 0) + 1)) if len(points) else None
        assert Runs.from_array(mask).foreground_box() == expected


def test_overlaying_two_masks():
    rng = np.random.default_rng(6)
    for _ in range(200):
        first = random_mask(rng)
        second, table = random_mask(rng, first.shape), rng.integers(0, 3, (4, 4), np.uint16)
        a, b = Runs.from_array(first), Runs.from_array(second)
        counts = np.bincount((first * 4 + second).ravel(), minlength=16).reshape(4, 4)
        np.testing.assert_array_equal(a.confusion(b, 4), counts)
        assert_holds(a.combined(b, table), table[first, second])


def test_masks_that_do_not_fit_never_reach_a_kernel():
    mask = Runs.from_array(np.full((2, 2, 2), 3, np.uint8))
    with pytest.raises(ValueError, match="more classes"):
        mask.confusion(mask, 3)
    with pytest.raises(ValueError, match="do not overlay"):
        mask.confusion(Runs.empty((2, 2, 3)), 4)
