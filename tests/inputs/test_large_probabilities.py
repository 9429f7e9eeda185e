"""A large volume's channels are combined in packed form, which must give the plain result."""

import numpy as np
import pytest

import segboard
from segboard.io import probabilities, probability_state
from tests import plain

SHAPE = (13, 11, 7)


@pytest.fixture(params=["in memory", "on disk"])
def pack(request, monkeypatch):
    def start():
        monkeypatch.setattr(probability_state, "MAX_PLAIN_VOXELS", 0)
        monkeypatch.setattr(probabilities, "VALUES_PER_CHUNK", 301)
        if request.param == "on disk":
            monkeypatch.setattr(probability_state, "MAX_PACKED_BYTES_IN_MEMORY", 100)

    return start


def softmax(rng, dtype):
    """Channels first, from near ties to certainty, with exact ties among them."""
    weights = rng.integers(0, 6, (4, *SHAPE)) ** rng.integers(1, 5, SHAPE) + 1e-3
    return (weights / weights.sum(0) * rng.uniform(0.985, 1.015, SHAPE)).astype(dtype)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize(
    ("protocol", "options"),
    [
        ("iac-brats", {"crop": 6}),
        ("iac-brats", {"channels": "ED,ET,NCR,background"}),
        ("brats2020-binary", {}),
        ("brats2020-binary", {"label_map": "2:0"}),
        ("brats2020", {"channels": "ET,WT,TC"}),
    ],
)
def test_packed_equals_plain(pack, protocol, options, dtype):
    rng = np.random.default_rng(1)
    truth, given = plain.boxes(rng, SHAPE, [1, 2, 4]), softmax(rng, dtype)
    given = given[1:] if protocol == "brats2020" else given
    expected = plain.flat(segboard.score_arrays(truth, given, protocol, **options))
    pack()
    packed = plain.flat(segboard.score_arrays(truth, given, protocol, **options))
    assert packed == pytest.approx(expected, rel=1e-12)


def test_the_packed_mask_is_numpys_argmax(pack):
    given = softmax(np.random.default_rng(2), "f4")
    pack()
    values = segboard.score_arrays(np.array([0, 1, 2, 4])[given.argmax(0)], given, "brats2020")
    assert set(values["dice"].values()) == {1}


@pytest.mark.parametrize("factor", [0.97, 1.03])
def test_one_voxel_with_a_wrong_sum_is_still_refused(pack, factor):
    given = np.full((4, *SHAPE), 0.25, "f4")
    given[:, 9, 3, 5] *= factor
    pack()
    with pytest.raises(segboard.Refused, match=f"{factor}"):
        segboard.score_arrays(np.zeros(SHAPE), given, "iac-brats")


@pytest.mark.parametrize("order", "<>")
def test_every_half_float_is_widened_as_numpy_does(order):
    halves = np.random.default_rng(0).permutation(2**16).astype("u2").view("f2")
    found = probabilities.as_floats(halves.astype(f"{order}f2").repeat(2)[::2], np.float32)
    np.testing.assert_array_equal(found, halves.astype(np.float32))
