"""What a metric's options mean, as clauses that follow "For Dice, "."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from segboard.protocols.metric_spec import MetricSpec
from segboard.wording import counted, in_words, number

SURFACES = {
    "voxel": "a surface is the centres of a mask’s border voxels",
    "surfel": "a surface is made of surface elements (surfels), each weighted by its area",
    "in_plane": "a surface is the centres of the voxels on a mask’s border within each slice",
}
DIRECTIONS = {
    "pooled": "the distances of both directions are pooled",
    "max": "the value is the worse of the two directions’ values",
    "mean": "the value is the average of the two directions’ values",
}
PERCENTILES = ("hd95", "hd_percentile")
THRESHOLDS = {
    "aggregated_detection_f1": "a detection needs an IoU of at least {}",
    "aggregated_lesion_precision": "a detection needs an IoU above {}",
    "aggregated_lesion_recall": "a detection needs an IoU above {}",
    "branches_detected": "a branch is detected if a share of at least {} of it is predicted",
}
# These are left unsaid while they are 0 or false.
CLAUSES = {
    "epsilon": "the smoothing term ε is {}",
    "zero_below": "a value below {} counts as 0",
    "zero_below_dice": "the value is 0 where Dice is below {}",
    "beta": "β is {}",
    "percentile": "the percentile is {}",
    "width": "the border’s width in voxels is {}",
    "bins": "the number of bins is {}",
    "inner": "the inner region is {}",
    "outer": "the outer region is {}",
    "connectivity_2d": "in a 2-D case a pixel has {} neighbours",
    "min_predicted_voxels": "a predicted component is erased unless its voxels number over {}",
    "min_predicted_volume": "a predicted component is erased unless its volume in mm³ is over {}",
    "min_volume": "a reference lesion counts only if its volume in mm³ is over {}",
    "merge_predictions": "predicted components are grouped as the reference’s are",
}
SAID_ELSEWHERE = ("tolerance", "percent", "match")


def option_sentences(spec: MetricSpec, labels_from: str) -> Iterator[str]:
    options = spec.metric.defaults | spec.options
    if labels_from == "instances" and "match" in options and not spec.plugin:
        del options["connectivity"], options["connectivity_2d"]  # the numbers tell instances apart
    for option, value in options.items():
        if spec.plugin:
            yield f"{option} is {_value(value)}"
        elif option not in SAID_ELSEWHERE and (clause := _clause(spec, option, options)):
            yield clause


def tolerance_of(spec: MetricSpec) -> Iterator[str]:
    options = spec.metric.defaults | spec.options
    if "tolerance" in options and not spec.plugin:
        units = _value(options.get("units", "mm"))
        yield f"the tolerance is {_value(options['tolerance'], f' {units}')}"


def _clause(spec: MetricSpec, option: str, options: Mapping[str, Any]) -> str:
    value = options[option]
    match option, value:
        case "surface", _:
            return _each(value, SURFACES.__getitem__)
        case "directions", None if spec.function == "hd" or isinstance(options["surface"], dict):
            return ""
        case "directions", None:
            is_max = spec.function in PERCENTILES and options["surface"] == "surfel"
            return DIRECTIONS["max" if is_max else "pooled"]
        case "directions", _:
            return _each(value, DIRECTIONS.__getitem__)
        case "connectivity", _ if "surface" in options:
            return (
                ""
                if value == 6
                else f"a border voxel is one of which any of {_value(value)} neighbours is outside"
            )
        case "connectivity", _:
            return f"components are connected through {_value(value)} neighbours"
        case "units", _:
            return "" if value == "mm" else f"sizes and distances are measured in {_value(value)}"
        case "threshold", _ if "match" in options:
            measure = _each(options["match"], {"iou": "an IoU", "dice": "a Dice"}.__getitem__)
            return f"a match needs {measure} of at least {_value(value)}"
        case "threshold", _:
            return THRESHOLDS[spec.function].format(_value(value))
        case "dilations", 0:
            return "a lesion is a 26-connected component"
        case "dilations", _:
            times = _each(value, lambda count: counted(count, "dilation"))
            return f"parts are one lesion if they touch after {times}"
        case "join_across", _:
            across = _each(value, lambda names: f"across {in_words(names)}") if value else ""
            return across and f"lesions are joined {across}"
        case "count_false_positives", _:
            is_mean = spec.function in ("lesion_dice", "lesion_hd95", "lesion_nsd")
            said = {True: "false lesions count", False: "false lesions are left out of the mean"}
            return _each(value, said.__getitem__) if is_mean and value is not True else ""
        case "penalty", _:
            return f"the penalty is {_each(value, _penalty)}"
        case "precision_over", _:
            subjects = {"reference": "found lesions", "prediction": "predicted components"}
            return f"precision counts {_each(value, subjects.__getitem__)}"
        case "no_value", _:
            return f"the value is {_value(value)} where a skeleton is empty"
        case "merge_predictions", dict():
            regions = [region for region, is_on in value.items() if is_on]
            return f"in {in_words(regions)}, {CLAUSES[option]}" if regions else ""
        case _ if option in CLAUSES:
            return CLAUSES[option].format(_value(value)) if value else ""
    return f"{option} is {_value(value)}"


def _penalty(value: float | str | None) -> str:
    if isinstance(value, int | float):
        return _value(value, " mm")
    return f"the volume’s diagonal in {'voxels' if value else 'mm'}"


def _value(value: Any, unit: str = "") -> str:
    def one(given: Any) -> str:
        is_number = isinstance(given, int | float) and not isinstance(given, bool)
        return f"{number(given) if is_number else given}{unit}"

    return _each(value, one)


def _each(value: Any, say: Callable[[Any], str]) -> str:
    """An option is one value, or a table with one for each region."""
    if not isinstance(value, dict):
        return say(value)
    regions = defaultdict(list)
    for region, own in value.items():
        regions[say(own)].append(region)
    return in_words(f"{said} (for {in_words(names)})" for said, names in regions.items())
