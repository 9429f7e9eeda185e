import numpy as np
import pytest
import surface_distance
from medpy.metric import binary as medpy
from numpy import s_
from scipy import ndimage

from segboard.geometry import directed, distances
from segboard.problems import Refused
from tests.geometry import oracles
from tests.geometry.scoring import boxes, values

PERCENTILES = (5, 50, 95, 99.5)


def random_case(seed):
    """What segboard is given, and what the oracles are: they need 2-D cases as 2-D arrays."""
    random = np.random.default_rng(seed)
    shape, spacing = oracles.random_grid(random)
    reference, prediction = oracles.random_mask(random, shape), oracles.random_mask(random, shape)
    if seed % 3 == 0:
        prediction = np.roll(reference, random.integers(-2, 3, 3), axis=(0, 1, 2))
    squeezed = reference.squeeze(), prediction.squeeze(), oracles.in_plane(spacing, shape)
    return reference, prediction, spacing, squeezed


def all_metrics(surface, tolerances):
    metrics = {f"p{p}": {"function": "hd_percentile", "percentile": p} for p in PERCENTILES}
    metrics |= {f"nsd{t}": {"function": "nsd", "tolerance": t} for t in tolerances}
    metrics |= {"hd95": {}, "hd": {}, "assd": {}}
    return {name: options | {"surface": surface} for name, options in metrics.items()}


def tolerances_for(spacing):
    """Some are exactly a distance between two voxels."""
    return (0, 1.5, spacing[0], 2 * spacing[1], 25.3)


PATHS = {
    "in batches": (directed, "BATCH_WORDS", 37),
    "always sweeping": (directed, "SHELL_SIZES", (1,)),
    "always in blocks": (distances, "MAX_FAR_WITHOUT_BLOCKS", 0),
    "in one shell": (directed, "SHELL_SIZES", (2000,)),
}


@pytest.fixture(params=["whole", *PATHS])
def seeds(request, monkeypatch):
    """Some cases take the paths of very large surfaces, and of very distant or very near ones."""
    if request.param == "whole":
        return range(200)
    monkeypatch.setattr(*PATHS[request.param])
    return range(200, 260)


def test_voxel_surfaces_agree_with_medpy(seeds):
    for seed in seeds:
        reference, prediction, spacing, squeezed = random_case(seed)
        tolerances, pooled = tolerances_for(spacing), oracles.voxel_distances(*squeezed)
        expected = {f"p{p}": np.percentile(pooled, p) for p in PERCENTILES}
        expected |= {f"nsd{t}": np.mean(pooled <= t) for t in tolerances}
        expected |= {name: getattr(medpy, name)(*squeezed) for name in ("hd95", "hd", "assd")}
        actual = values(reference, prediction, all_metrics("voxel", tolerances), spacing)
        assert actual == pytest.approx(expected, abs=1e-9), seed


def test_surfels_agree_with_surface_distance(seeds):
    for seed in seeds:
        reference, prediction, spacing, squeezed = random_case(seed)
        tolerances, found = tolerances_for(spacing), oracles.surfels(*squeezed)
        percentiles = {f"p{p}": p for p in PERCENTILES} | {"hd95": 95, "hd": 100}
        expected = {
            name: surface_distance.compute_robust_hausdorff(found, p)
            for name, p in percentiles.items()
        }
        for t in tolerances:
            expected[f"nsd{t}"] = surface_distance.compute_surface_dice_at_tolerance(found, t)
        areas = found["surfel_areas_gt"].sum(), found["surfel_areas_pred"].sum()
        means = surface_distance.compute_average_surface_distance(found)
        expected["assd"] = np.average(means, weights=areas)
        actual = values(reference, prediction, all_metrics("surfel", tolerances), spacing)
        assert actual == pytest.approx(expected, abs=1e-9), seed


@pytest.mark.parametrize("depth", [1, 5])
def test_a_percentile_exactly_between_two_surfels_rounds_as_in_surface_distance(depth):
    """Of 20 equal specks one is misplaced, so exactly 95% of the area has distance 0."""
    reference = boxes((120, 30, depth), s_[2:80:4, 3, depth // 2])
    prediction = boxes(reference.shape, s_[2:76:4, 3, depth // 2], s_[110, 25, depth // 2])
    outcomes = set()
    for spacing in np.random.default_rng(0).uniform(0.3, 3, (40, 3)).tolist():
        in_plane = oracles.in_plane(spacing, reference.shape)
        expected = oracles.surfel_hd95(reference.squeeze(), prediction.squeeze(), in_plane)
        actual = values(reference, prediction, {"hd95": {"surface": "surfel"}}, tuple(spacing))
        assert actual["hd95"] == pytest.approx(expected), spacing
        outcomes.add(expected == 0)
    assert outcomes == {True, False}


@pytest.mark.parametrize(
    ("prediction", "spacing", "expected"),
    [
        (
            [s_[5:15, 5:15, 5:15], s_[30:33, 30:33, 30:34]],
            (1, 1, 1),
            [0.982318, 0, 28.913665, 0.954701],
        ),
        ([s_[5:15, 5:17, 6:18]], (0.8, 0.8, 2.5), [0.737705, 7.5, 7.5, 0.630134]),
    ],
)
def test_the_manuals_two_cubes(prediction, spacing, expected):
    reference, prediction = boxes([40] * 3, s_[5:15, 5:15, 5:15]), boxes([40] * 3, *prediction)
    metrics = {"dice": {}, "hd95": {}, "b": {"function": "hd95", "surface": "surfel"}, "nsd": {}}
    actual = values(reference, prediction, metrics, spacing)
    assert list(actual.values()) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("surface", ["voxel", "surfel"])
def test_opposite_corners_of_a_large_volume(surface):
    shape = (512, 300, 100)
    reference, prediction = boxes(shape, s_[0, 0, 0]), boxes(shape, s_[-1, -1, -1])
    actual = values(reference, prediction, {"hd": {"surface": surface}}, (0.5, 1, 3))
    assert actual["hd"] == pytest.approx(np.linalg.norm([511 * 0.5, 299, 99 * 3]))


@pytest.mark.parametrize("shape", [(1, 1, 1), (7, 1, 1), (1, 1, 7), (64, 9, 9), (63, 2, 1)])
@pytest.mark.parametrize("surface", ["voxel", "surfel"])
def test_equal_masks_score_perfectly(shape, surface):
    mask = np.ones(shape, bool)
    metrics = {name: {"surface": surface} for name in ("hd", "hd95", "assd", "nsd")}
    assert values(mask, mask, metrics, (0.7, 1.3, 2.1)) == {"hd": 0, "hd95": 0, "assd": 0, "nsd": 1}


def test_empty_masks():
    empty, full = np.zeros((2, 3, 6), bool), np.ones((2, 3, 6), bool)
    metrics = {
        "hd": {},
        "nsd": {},
        "hd95": {"one_empty": 374, "both_empty": "undefined"},
        "assd": {"one_empty": "formula"},
    }
    one_empty = {"hd": 14, "nsd": 0, "hd95": 374, "assd": None}
    assert values(empty, full, metrics, (2, 2, 2)) == one_empty
    assert values(full, empty, metrics, (2, 2, 2)) == one_empty
    assert values(empty, empty, metrics) == {"hd": 0, "nsd": 1, "hd95": None, "assd": 0}


def test_ignored_voxels_leave_both_surfaces():
    reference = boxes((30, 20, 20), s_[5:12, 5:12, 5:12]).astype(np.uint8)
    prediction = boxes(reference.shape, s_[5:12, 5:12, 5:12], s_[22:28, 5:9, 5:9])
    assert values(reference, prediction, {"hd": {}})["hd"] == 16
    reference[20:] = 9
    actual = values(reference, prediction, {"hd": {}, "lesion_fp": {}}, ignore_label=9)
    assert actual == {"hd": 0, "lesion_fp": 0}


def test_volume_errors():
    reference, prediction = boxes((20, 10, 10), s_[:10]), boxes((20, 10, 10), s_[4:12])
    metrics = {"volume_error": {}, "absolute_volume_error": {}, "relative_volume_error": {}}
    spacing = (1, 2, 2.5)
    assert list(values(reference, prediction, metrics, spacing).values()) == [-1, 1, 0.2]
    assert list(values(reference & False, prediction, metrics, spacing).values()) == [4, 4, None]


@pytest.mark.parametrize(
    ("name", "option", "value"),
    [
        ("hd95", "surface", "mesh"),
        ("hd_percentile", "percentile", 0.95),
        ("nsd", "tolerance", -1),
        ("lesion_dice", "dilations", 1000),
    ],
)
def test_a_wrong_option_is_named(name, option, value):
    mask = np.ones((2, 2, 2), bool)
    with pytest.raises(Refused) as refusal:
        values(mask, mask, {name: {option: value}})
    assert refusal.value.problems[0].message.startswith(f"metrics.{name}.{option}: ")


def test_the_conventions_for_border_voxels_agree_with_plain_scipy():
    for seed in range(160):
        reference, prediction, spacing, (*squeezed, kept_spacing) = random_case(seed)
        options = {"surface": "voxel", "connectivity": [6, 18, 26, 6][seed % 4]}
        borders = [oracles.border(mask, options["connectivity"]) for mask in squeezed]
        if seed % 4 == 3:
            options["surface"], kept_spacing = "in_plane", spacing
            borders = [oracles.in_plane_border(mask) for mask in (reference, prediction)]
            if not all(border.any() for border in borders):
                continue
        if seed % 5 == 0:
            options["units"], kept_spacing = "voxels", 1
        sides = oracles.border_distances(*borders, kept_spacing)
        statistics = {
            "hd": np.max,
            "hd95": lambda distances: np.percentile(distances, 95),
            "assd": np.mean,
            "nsd": lambda distances: np.mean(distances <= 1),
        }
        metrics, expected = {}, {}
        for name, statistic in statistics.items():
            each = [statistic(side) for side in sides]
            worse = min(each) if name == "nsd" else max(each)
            by_rule = {"pooled": statistic(np.concatenate(sides)), "max": worse}
            for rule, value in (by_rule | {"mean": np.mean(each)}).items():
                metrics[f"{name} {rule}"] = options | {"function": name, "directions": rule}
                expected[f"{name} {rule}"] = value
        assert values(reference, prediction, metrics, spacing) == pytest.approx(expected), seed


def test_the_directions_of_surfels_agree_with_surface_distance():
    metrics = {
        "assd": {"surface": "surfel", "directions": "mean"},
        "nsd": {"directions": "max"},
        "hd95": {"surface": "surfel", "directions": "pooled"},
    }
    for seed in range(20):
        reference, prediction, spacing, squeezed = random_case(seed)
        found = oracles.surfels(*squeezed)
        pooled = np.r_[found["distances_gt_to_pred"], found["distances_pred_to_gt"]]
        areas = np.r_[found["surfel_areas_gt"], found["surfel_areas_pred"]]
        expected = [
            np.mean(surface_distance.compute_average_surface_distance(found)),
            min(surface_distance.compute_surface_overlap_at_tolerance(found, 1)),
            np.percentile(pooled, 95, weights=areas, method="inverted_cdf").item(),
        ]
        actual = values(reference, prediction, metrics, spacing)
        assert list(actual.values()) == pytest.approx(expected), seed


def test_a_mask_of_whole_slices_has_no_border_in_plane():
    slices, box = boxes((4, 6, 12), s_[:, :, 2:4]), boxes((4, 6, 12), s_[1:3, 1:3, 2:4])
    metrics = {"hd": {"surface": "in_plane", "reference_empty": 7, "prediction_empty": 9}}
    pairs = [(slices, box), (box, slices), (slices, slices), (slices, box & False)]
    assert [values(*pair, metrics)["hd"] for pair in pairs] == [7, 9, 0, 0]


def test_the_diagonal_follows_the_units():
    full = np.ones((2, 3, 6), bool)
    assert values(full, ~full, {"hd": {"units": "voxels"}}, (2, 2, 2)) == {"hd": 7}


def test_connectivity_is_refused_where_it_would_change_nothing():
    mask = np.ones((2, 2, 2), bool)
    with pytest.raises(Refused, match=r"nsd\.connectivity: applies only"):
        values(mask, mask, {"nsd": {"connectivity": 26}})


def test_nsd_can_be_0_below_a_dice():
    reference, prediction = boxes((9, 4, 4), s_[0:5]), boxes((9, 4, 4), s_[4:9])
    at, above = ({"nsd": {"tolerance": 9, "zero_below_dice": least}} for least in (0.2, 0.21))
    assert [values(reference, prediction, each)["nsd"] for each in (at, above)] == [1, 0]


def test_reference_slices_equals_scoring_masks_that_were_cut():
    plain = {"dice": {"prediction_empty": 0.125}, "nsd": {}, "specificity": {}}
    cutting = {name: options | {"reference_slices": ["organ"]} for name, options in plain.items()}
    for seed in range(60):
        reference, prediction, spacing, _ = random_case(seed)
        first, *_, last = np.flatnonzero(reference.any(axis=(0, 1))).repeat(2)
        kept = boxes(reference.shape, s_[:, :, first : max(last, first + 1)])
        expected = values(reference & kept, prediction & kept, plain, spacing)
        expected |= values(reference, prediction, {"hd": {"surface": "surfel"}}, spacing)
        actual = values(reference, prediction, cutting | {"hd": {"surface": "surfel"}}, spacing)
        assert actual == pytest.approx(expected), seed
    assert values(reference & False, prediction, cutting)["dice"] == 0


def test_boundary_iou_agrees_with_plain_scipy():
    for seed in range(80):
        reference, prediction, spacing, (*squeezed, _) = random_case(seed)
        width = [1, 2, 3, 1.5, 0.5, 5, 70][seed % 7]
        first, second = (
            mask & (ndimage.distance_transform_edt(~oracles.border(mask)) < width)
            for mask in squeezed
        )
        actual = values(reference, prediction, {"boundary_iou": {"width": width}}, spacing)
        assert actual["boundary_iou"] == (first & second).sum() / (first | second).sum(), seed
