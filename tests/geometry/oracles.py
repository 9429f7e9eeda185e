"""The surface and lesion metrics by other people's libraries, and masks to try them on."""

import warnings

import numpy as np
import surface_distance
from medpy.metric import binary as medpy
from scipy import ndimage

POOR_PREDICTIONS = ("all foreground", "mirror image", "specks", "noise")


def surfels(reference, prediction, spacing):
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return surface_distance.compute_surface_distances(reference, prediction, spacing)


def surfel_hd95(reference, prediction, spacing):
    return surface_distance.compute_robust_hausdorff(surfels(reference, prediction, spacing), 95)


def voxel_distances(reference, prediction, spacing):
    """MedPy's distances, in both directions."""
    one_way = getattr(medpy, "__surface_distances")
    return np.r_[one_way(reference, prediction, spacing), one_way(prediction, reference, spacing)]


def lesion_scores(reference, prediction, spacing, dilations=3, min_volume=50, penalty=374):
    cube, ball = np.ones((3, 3, 3)), ndimage.generate_binary_structure(3, 2)
    dilated = ndimage.binary_dilation(reference, ball, dilations) if dilations else reference
    zones, zone_count = ndimage.label(dilated, cube)
    components, component_count = ndimage.label(prediction, cube)
    fp = component_count - len(np.unique(components[dilated & prediction]))
    tp = fn = dice = hd95 = 0
    for zone in range(1, zone_count + 1):
        lesion = reference & (zones == zone)
        if lesion.sum() * np.prod(spacing) <= min_volume:
            continue
        predicted = np.isin(components, np.unique(components[(zones == zone) & prediction]))
        if not predicted.any():
            fn += 1
            continue
        tp += 1
        dice += 2 * (lesion & predicted).sum() / (lesion.sum() + predicted.sum())
        hd95 += surfel_hd95(lesion.squeeze(), predicted.squeeze(), in_plane(spacing, lesion.shape))
    total = tp + fp + fn
    return {
        "lesion_dice": dice / total if total else 1,
        "lesion_hd95": (hd95 + penalty * (fp + fn)) / total if total else 0,
        "lesion_tp": tp,
        "lesion_fp": fp,
        "lesion_fn": fn,
    }


def in_plane(spacing, shape):
    return [mm for mm, length in zip(spacing, shape, strict=True) if length > 1]


def random_grid(random):
    """A shape and a spacing. One axis may span several 64-bit words, and a quarter are 2-D."""
    shape = [random.integers(2, 150), random.integers(2, 24), random.integers(2, 24)]
    if random.random() < 0.25:
        shape[2] = 1
    spacing = [
        np.ones(3),
        random.choice([0.5, 1, 2.5, 5], 3),
        random.uniform(0.3, 6, 3).astype(np.float32),
    ][random.integers(3)]
    return tuple(random.permutation(shape).tolist()), tuple(spacing.tolist())


def random_mask(random, shape):
    """Blobs, noise, boxes or one voxel; often at the border, and never empty."""
    mask = np.zeros(shape, bool)
    match random.choice(["blobs", "noise", "boxes", "voxel"]):
        case "blobs":
            field = ndimage.gaussian_filter(random.normal(size=shape), 2)
            mask = field > np.quantile(field, random.uniform(0.3, 0.99))
        case "noise":
            mask = random.random(shape) < random.choice([0.003, 0.05, 0.4, 0.95])
        case "boxes":
            for _ in range(random.integers(1, 4)):
                mask[tuple(slice(*sorted(random.integers(0, n + 2, 2))) for n in shape)] = True
    if not mask.any():
        mask[tuple(random.choice([0, n - 1, random.integers(n)]) for n in shape)] = True
    return mask


def poor_prediction(name, reference, labels, specks=5000):
    """One of `POOR_PREDICTIONS` for a reference with the given foreground labels."""
    random = np.random.default_rng(0)
    if name == "all foreground":
        return np.full_like(reference, labels[-1])
    if name == "mirror image":
        return reference[::-1].copy()
    if name == "noise":
        return random.choice(np.array([0, *labels], reference.dtype), reference.shape)
    prediction = np.zeros_like(reference)
    prediction.flat[random.choice(reference.size, specks, replace=False)] = random.choice(
        labels, specks
    )
    return prediction


def scattered_boxes(random, shape, most=12):
    mask = np.zeros(shape, bool)
    for corner in random.integers(-2, shape, (random.integers(0, most), 3)):
        mask[tuple(map(slice, corner.clip(0), (corner + random.integers(1, 8, 3)).clip(0)))] = True
    return mask


def neighbourhood(connectivity, axes=3):
    return ndimage.generate_binary_structure(axes, {6: 1, 18: 2, 26: 3}[connectivity])


def components(mask, connectivity):
    """Each as a set of voxels. scipy numbers them by their first voxels, as segboard must."""
    return instances(ndimage.label(mask, neighbourhood(connectivity))[0])


def instances(numbered):
    return [set(np.flatnonzero(numbered == n).tolist()) for n in np.unique(numbered) if n]


def iou(first, second):
    return len(first & second) / len(first | second)


def instance_scores(reference, predicted, match, threshold):
    def overlap(first, second):
        dice = 2 * len(first & second) / (len(first) + len(second))
        return iou(first, second) if match == "iou" else dice

    pairs = [
        (-overlap(its, theirs), p, r)
        for r, its in enumerate(reference)
        for p, theirs in enumerate(predicted)
        if its & theirs
    ]
    matches = {}
    for score, p, r in sorted(pairs):
        if -score >= threshold and r not in matches and p not in matches.values():
            matches[r] = p
    total = len(reference) + len(predicted)
    recognition = 2 * len(matches) / total if total else 1
    each = [iou(reference[r], predicted[p]) for r, p in matches.items()]
    segmentation = np.mean(each) if each else float(not total)
    return {
        "instance_tp": len(matches),
        "instance_fp": len(predicted) - len(matches),
        "instance_fn": len(reference) - len(matches),
        "recognition_quality": recognition,
        "segmentation_quality": segmentation,
        "panoptic_quality": recognition * segmentation,
    }


def lits_detections(reference, predicted, threshold):
    def pick(voxels, choices):
        shared = [len(voxels & choice) for choice in choices]
        return shared.index(max(shared)) if any(shared) else None

    by_pick = {}
    for component in reference:
        if (picked := pick(component, predicted)) is not None:
            by_pick[picked] = by_pick.get(picked, set()) | component
    groups = list(by_pick.values())
    unions = [set() for _ in groups]
    for component in predicted:
        if (picked := pick(component, groups)) is not None:
            unions[picked] |= component
    return sum(iou(*pair) > threshold for pair in zip(groups, unions, strict=True))


def border(mask, connectivity=6):
    return mask & ~ndimage.binary_erosion(mask, neighbourhood(connectivity, mask.ndim))


def in_plane_border(mask):
    return mask & ~ndimage.binary_erosion(mask, np.ones((3, 3, 1)), border_value=1)


def border_distances(first, second, spacing):
    """From each border's voxels to the other border."""
    return [
        ndimage.distance_transform_edt(~target, spacing)[source]
        for source, target in ((first, second), (second, first))
    ]


def grouped_lesions(mask, dilations):
    """Each as its voxels and its zone."""
    dilated = ndimage.binary_dilation(mask, neighbourhood(18), dilations) if dilations else mask
    zones, count = ndimage.label(dilated, neighbourhood(26))
    return [(mask & (zones == n), zones == n) for n in range(1, count + 1)]


def joined_lesions(lesions, bridges):
    joined = {}
    for own, (voxels, zone) in enumerate(lesions):
        around = ndimage.binary_dilation(voxels, neighbourhood(18))
        touched = (n for n, (bridge, _) in enumerate(bridges) if (around & bridge).any())
        pick = next(touched, ("alone", own))
        so_far = joined.get(pick, (False, False))
        joined[pick] = so_far[0] | voxels, so_far[1] | zone
    return list(joined.values())
