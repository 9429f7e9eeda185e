"""What the heading of a score table's column says: a metric, a region, or neither."""

import re
from functools import cache

from segboard.metrics.registry import METRICS
from segboard.metrics.values import WHOLE_CASE, Column

UNNAMED = ""
"""The metric of a column whose heading names none."""

# What other tools call the built-in metrics, in lower case and without separators.
OTHER_NAMES = {
    "dice": "dsc dicescore dicecoefficient dicecoeff dicesimilaritycoefficient legacydice",
    "iou": "jaccard jaccardindex",
    "hd": "hausdorff hausdorffdistance",
    "hd95": "hausdorff95 hausdorffdistance95 95hd 95hausdorff legacyhd95",
    "assd": "asd masd msd averagesurfacedistance meansurfacedistance",
    "nsd": "surfacedice surfacedsc sdsc normalizedsurfacedice",
    "sensitivity": "recall tpr",
    "specificity": "tnr",
    "precision": "ppv",
    "matthews_correlation": "mcc",
    "absolute_volume_error": "avd",
    "relative_volume_error": "ravd",
    "volume_error": "rvd",
    "lesion_dice": "lesionwisedice lesionwisescoredice",
    "lesion_hd95": "lesionwisehd95 lesionwisehausdorff95 lesionwisescorehd95",
}
# Beside a metric's name, these make it another quantity: `Dice loss` is not the Dice of "loss".
OTHER_QUANTITY = re.compile(r"loss|error|err|rank|std|sd|var|ci|diff|delta", re.IGNORECASE)
# By themselves, these show that a column is no region's Dice, however small its values.
NO_OVERLAP = re.compile(
    r"loss|error|err|voe|fpr|fnr|fdr|mae|r?mse|ece|dist(ance)?|(run)?time|seconds|threshold"
    r"|volume|mm|px",
    re.IGNORECASE,
)
UNIT = re.compile(r"[ _]*[(\[](mm|ml|%|px|voxels?)[)\]]|[ _]+(mm|%)$", re.IGNORECASE)
WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+")
SEPARATORS = " _.-:"


def column_of(heading: str) -> Column:
    """The metric and the region that a heading names.

    >>> [column_of(text) for text in ("hd95/ET", "Hausdorff95_ET", "liver DSC", "Dice", "liver")]
    [('hd95', 'ET'), ('hd95', 'ET'), ('dice', 'liver'), ('dice', 'all'), ('', 'liver')]
    """
    name, has_region, region = heading.partition("/")
    if has_region:
        return name, region
    text = UNIT.sub("", heading)
    words = list(WORD.finditer(text))
    # Longer names first, so that "surface dice" is not the Dice of a region "surface".
    for length in range(min(len(words), 5), 0, -1):
        for start in range(len(words) - length + 1):
            first, last = words[start], words[start + length - 1]
            if metric := metric_named(text[first.start() : last.end()]):
                before, after = text[: first.start()], text[last.end() :]
                region = (before or after).strip(SEPARATORS + "()")
                is_other = any(
                    OTHER_QUANTITY.fullmatch(word[0]) for word in words if word[0] in region
                )
                return (
                    (heading, WHOLE_CASE)
                    if is_other or (before and after)
                    else (metric, region or WHOLE_CASE)
                )
    if any(map(NO_OVERLAP.fullmatch, WORD.findall(heading))):
        return heading, WHOLE_CASE
    return UNNAMED, heading


def metric_named(text: str) -> str | None:
    """The built-in metric that goes by this name, here or elsewhere."""
    return _spellings().get(re.sub(r"[\W_]", "", text).lower())


@cache
def _spellings() -> dict[str, str]:
    own = {name.replace("_", ""): name for name, metric in METRICS.items() if not metric.version}
    return own | {other: name for name, others in OTHER_NAMES.items() for other in others.split()}
