import numpy as np
import pytest
from numpy import s_
from skimage.morphology import skeletonize

import segboard
from segboard.geometry.skeletons import find_skeleton, stack_components
from segboard.geometry.spans import SpansByClass
from segboard.geometry.surface import Frame
from segboard.masks.runs import Runs
from segboard.problems import Refused
from segboard.protocols import Protocol
from tests.geometry import oracles
from tests.geometry.scoring import boxes, values


def spans_and_frame(mask):
    return SpansByClass(Runs.from_array(mask), 2).of([1]), Frame.of(mask.shape, (1, 1, 1))


def test_thinning_components_apart_gives_the_skeleton_of_the_whole_mask():
    taken_apart = 0
    for seed in range(120):
        random = np.random.default_rng(seed)
        shape, _ = oracles.random_grid(random)
        mask = oracles.random_mask(random, shape) | oracles.scattered_boxes(random, shape)
        expected = np.flatnonzero(skeletonize(mask.squeeze()).ravel("F"))
        assert find_skeleton(*spans_and_frame(mask))[:, 0].tolist() == expected.tolist(), seed
        taken_apart += len(list(stack_components(*spans_and_frame(mask)))) > 1
    assert 20 < taken_apart < 100


def test_a_mask_in_one_plane_of_a_volume_is_thinned_in_three_dimensions():
    mask = boxes((3, 12, 12), s_[1, 1:10, 2:9])
    expected = np.flatnonzero(skeletonize(mask).ravel("F"))
    assert find_skeleton(*spans_and_frame(mask))[:, 0].tolist() == expected.tolist()


def test_thinning_is_not_given_the_space_between_components():
    mask = boxes((90, 90, 90), s_[:5, :5, :20], s_[-1, -1, -1])
    assert sum(stack.voxels.size for stack in stack_components(*spans_and_frame(mask))) < 1000


def test_cl_dice_agrees_with_plain_scikit_image():
    for seed in range(40):
        random = np.random.default_rng(seed)
        shape, _ = oracles.random_grid(random)
        masks = [oracles.random_mask(random, shape) for _ in range(2)]
        if seed % 5 == 0:
            masks[1] = masks[0]
        inside = [b.squeeze()[skeletonize(a.squeeze())] for a, b in (masks, masks[::-1])]
        p, s = (voxels.mean() if voxels.size else np.nan for voxels in inside)
        expected = pytest.approx(2 * p * s / (p + s)) if p + s > 0 else None
        assert values(*masks, {"cl_dice": {"no_value": "undefined"}}) == {"cl_dice": expected}, seed


def test_cl_dice_without_a_skeleton():
    cube = boxes((8, 8, 8), s_[2:6, 2:6, 2:6])
    assert values(cube, cube, {"cl_dice": {}}) == {"cl_dice": 0}
    assert values(cube, cube & False, {"cl_dice": {"no_value": 0.5}}) == {"cl_dice": 0.5}


def eye_protocol(inner):
    metrics = {"height_ratio_error": {"inner": inner, "outer": "disc"}}
    labels, regions = {"cup": 1, "rim": 2}, {"cup": [1], "disc": [1, 2]}
    return Protocol.checked({"name": "t", "labels": labels, "regions": regions, "metrics": metrics})


def test_heights_agree_with_plain_numpy():
    for seed in range(30):
        random = np.random.default_rng(seed)
        shares = [[0.5, 0.2, 0.3], [0.1, 0.9, 0], [0.6, 0, 0.4], [1, 0, 0]][seed % 4]
        masks = [random.choice(3, (70, 9, 1), p=each) for each in ([0.4, 0.3, 0.3], shares)]
        ratios = [(m == 1).sum(axis=0).max() / ((m > 0).sum(axis=0).max() + 1e-7) for m in masks]
        found = segboard.score_arrays(*masks, eye_protocol("cup"))["height_ratio_error"]["all"]
        assert found == pytest.approx(abs(ratios[0] - ratios[1])), seed


def test_the_height_of_an_unknown_region_is_refused():
    with pytest.raises(Refused, match=r"height_ratio_error\.inner: .* did you mean 'cup'"):
        eye_protocol("cupp")
