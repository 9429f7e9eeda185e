"""Notice a good prediction that scores badly only because it is flipped or relabelled.

These depend on the hidden mask, so participants never see them.
"""

import numpy as np
from numpy.typing import NDArray

from segboard.masks.grid import Orientation, triple
from segboard.masks.runs import Runs
from segboard.metrics.case import Case
from segboard.protocols import Protocol

POOR, GOOD = 0.55, 0.7  # Dice
MAX_RUNS_RATIO = 20  # a prediction so much more ragged than the reference is not its mirror image


def hints_for(protocol: Protocol, case: Case) -> list[str]:
    if _is_plainly_right(case.hard):
        return []
    swaps = [] if protocol.is_binary else _swaps(protocol, case.hard)
    return [*swaps, *_flip(protocol, case)]


def _is_plainly_right(hard: NDArray[np.int64]) -> bool:
    """Whether each class, and so the foreground, has a Dice that no swap or flip could explain."""
    agreed, sizes = hard.diagonal().tolist(), (hard.sum(axis=0) + hard.sum(axis=1)).tolist()
    return all(2 * both >= GOOD * size for both, size in zip(agreed, sizes, strict=True))


def _swaps(protocol: Protocol, hard: NDArray[np.int64]) -> list[str]:
    sizes = hard.sum(axis=1)[:, None] + hard.sum(axis=0)
    dice = 2 * hard / np.maximum(sizes, 1)
    # A label that is in neither mask after the swap does not speak against it.
    is_fine = (dice >= GOOD) | (sizes == 0)
    labels, names = protocol.class_labels, protocol.class_names
    return [
        # No ready --label-map: it would replace one that was given, which may do more.
        f"{names[a]} and {names[b]} look swapped: they would score well "
        f"if --label-map exchanged the labels {labels[a]} and {labels[b]}"
        for a, b in np.argwhere(is_fine & is_fine.T & (dice + dice.T > 0)).tolist()
        if 0 < a < b
    ]


def _flip(protocol: Protocol, case: Case) -> list[str]:
    now = _mean_dice(protocol, case.hard)
    if now >= POOR or len(case.prediction.starts) > MAX_RUNS_RATIO * len(case.reference.starts):
        return []
    in_reference, in_prediction = case.hard[1:].sum(), case.hard[:, 1:].sum()
    if 2 * min(in_reference, in_prediction) <= GOOD * (in_reference + in_prediction):
        return []  # no flip makes up for a wrong volume
    # The classes' centres name the one flip that is worth trying.
    ours, theirs = (_centres(mask, len(case.hard)) for mask in (case.reference, case.prediction))
    mirrored = np.array(case.reference.shape) - 1 - theirs
    flips = np.nansum(np.abs(mirrored - ours) - np.abs(theirs - ours), axis=0) < 0
    if not flips.any():
        return []
    flipped = case.reference.turned(Orientation(flips=triple(flips)))
    if _mean_dice(protocol, flipped.confusion(case.prediction, len(case.hard))) < GOOD:
        return []
    axes = " and ".join(letter for letter, flip in zip("ijk", flips, strict=True) if flip)
    return [f"the prediction looks flipped: it would score well if reversed along the axis {axes}"]


def _mean_dice(protocol: Protocol, hard: NDArray[np.int64]) -> float:
    """Over the classes that both masks have, since no flip changes the others."""
    if protocol.is_binary:
        hard = np.add.reduceat(np.add.reduceat(hard, [0, 1], axis=0), [0, 1], axis=1)
    rows, columns = hard.sum(axis=1)[1:], hard.sum(axis=0)[1:]
    both = (rows > 0) & (columns > 0)
    return (
        float(np.mean(2 * hard.diagonal()[1:][both] / (rows + columns)[both]))
        if both.any()
        else 1.0
    )


def _centres(mask: Runs, class_count: int) -> NDArray[np.float64]:
    """Roughly, for each foreground class: (classes, 3), with NaN for an absent one."""
    lengths = mask.lengths
    middles = np.unravel_index(mask.starts + (lengths - 1) // 2, mask.shape, order="F")
    sums = [np.bincount(mask.classes, lengths * axis, class_count) for axis in middles]
    with np.errstate(invalid="ignore"):
        centres: NDArray[np.float64] = (sums / np.bincount(mask.classes, lengths, class_count)).T
    return centres[1:]
