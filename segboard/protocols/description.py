"""A protocol's rules in plain sentences, for a phase's overview and a paper's methods.

The sentences follow from the protocol alone, so they give nothing of the masks away.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import product
from typing import Literal, get_args

from segboard.metrics.registry import EmptyRule
from segboard.metrics.tally import Overlap
from segboard.metrics.values import MEAN, WHOLE_CASE
from segboard.protocols.metric_spec import MetricSpec
from segboard.protocols.model import Protocol
from segboard.protocols.option_sentences import option_sentences, tolerance_of
from segboard.protocols.ranking_spec import EACH_REGION
from segboard.wording import in_words, number

# A paragraph with more labels than this cannot be read.
MAX_LISTED = 50
Situation = Literal["both_empty", "reference_empty", "prediction_empty"]
SITUATIONS: tuple[Situation, ...] = get_args(Situation)
# What metrics that need masks give by their formula, where that is one number.
LESION_SHARES = "lesion_dice lesion_nsd lesion_precision lesion_recall lesion_f1"
QUALITIES = "recognition_quality segmentation_quality panoptic_quality"
BY_FORMULA: dict[tuple[str, str], EmptyRule] = {
    **dict.fromkeys(product(LESION_SHARES.split(), ["both_empty"]), 1),
    **dict.fromkeys(product(QUALITIES.split(), ["reference_empty", "prediction_empty"]), 0),
    **dict.fromkeys(
        product(["relative_volume_error"], ["both_empty", "reference_empty"]), "undefined"
    ),
    ("lesion_hd95", "both_empty"): 0,
}


def rules_in_words(protocol: Protocol) -> dict[str, list[str]]:
    """Whole sentences under the headings Regions, Metrics, Tolerances, Empty masks, Crop, Ranking.

    A heading with nothing to say is left out.

    >>> from segboard.protocols import load_protocol
    >>> rules_in_words(load_protocol("kits19"))["Regions"][1]
    'The regions that are scored are kidney_and_tumor (labels 1 and 2) and tumor (label 2).'
    """
    topics = {
        "Regions": _regions(protocol),
        "Metrics": _metrics(protocol),
        "Tolerances": _tolerances(protocol),
        "Empty masks": _empty_masks(protocol),
        "Crop": _crop(protocol),
        "Ranking": _ranking(protocol),
    }
    return {topic: said for topic, sentences in topics.items() if (said := list(sentences))}


def scheme_sentence(
    scheme: str,
    terms: str,
    *,
    by_region: bool = False,
    subgroups: Sequence[str] = (),
    alpha: float = 0.05,
    correction: str = "none",
) -> str:
    """How a scheme ranks entries on `terms`, such as "Dice and HD95 (mm)"."""
    within = f", within each subgroup of {in_words(subgroups)}" if subgroups else ""
    return {
        "mean": f"Entries are ranked by their mean {terms}.",
        "mean_then_rank": (
            f"Entries are ranked on their mean {terms}{within}, "
            "and then by the mean of those ranks."
        ),
        "mean_then_scale": (
            f"Entries’ mean {terms} are each scaled from 0 for the best entry to 1 for the worst, "
            "and entries are ranked by the mean of those values."
        ),
        "rank_then_mean": (
            f"Entries are ranked in each case{' and region' * by_region} on {terms}, "
            "and then by the mean of those ranks."
        ),
        "significance": (
            "Entries are ranked by the number of rivals that they beat significantly, "
            f"summed over {terms}."
        ),
        "test_then_rank": (
            f"Entries are ranked by the share of their rivals that they beat on {terms}, in "
            f"one-sided Wilcoxon tests at {number(100 * alpha)}%, "
            f"{'with Holm’s' if correction == 'holm' else 'without'} correction."
        ),
    }[scheme]


def _regions(protocol: Protocol) -> Iterator[str]:
    labels, regions = protocol.labels, protocol.regions
    if protocol.labels_from == "instances":
        yield "Each instance has its own number in a mask, and the background is 0."
    elif not labels:
        yield "Each label that occurs in the reference masks is scored as a region of its own."
    else:
        named = [name if name == str(n) else f"{n} ({name})" for name, n in labels.items()]
        noun = "label is" if len(labels) == 1 else "labels are"
        yield f"The {noun} {in_words(named, MAX_LISTED)}, and the background is 0."
        if regions == {name: (value,) for name, value in labels.items()}:
            yield from ["Each label is scored as a region of its own."] * (len(labels) > 1)
        else:
            made_of = [
                f"{name} (label{'s' * (len(values) > 1)} {in_words(map(str, values), MAX_LISTED)})"
                for name, values in regions.items()
            ]
            subject = (
                "region that is scored is" if len(regions) == 1 else "regions that are scored are"
            )
            yield f"The {subject} {in_words(made_of, MAX_LISTED)}."
    if protocol.pixels:
        greys = [
            f"{name} is {low}" + f" to {high}" * (high > low)
            for name, (low, high) in protocol.pixels.items()
        ]
        yield f"In the grey values of a picture, {in_words(greys, MAX_LISTED)}."
    if protocol.ignore_label:
        yield (
            f"Voxels that have the label {protocol.ignore_label} in the reference "
            "are taken out of both masks."
        )
    if protocol.largest_component:
        yield (
            f"Only the largest {protocol.largest_component}-connected component "
            "of each predicted region is scored."
        )
    if protocol.files.raters:
        yield f"Each case has the masks of {len(protocol.files.raters)} raters."


def _metrics(protocol: Protocol) -> Iterator[str]:
    for about in protocol.about.values():
        better = f" {about.better.capitalize()} is better." if about.better else ""
        yield f"{about.heading}: {about.definition}{better}" if about.definition else about.heading
    yield from _shared(protocol, lambda spec: _scope(protocol, spec))
    yield from _shared(protocol, lambda spec: option_sentences(spec, protocol.labels_from))
    if protocol.clinical:
        yield (
            "Each patient’s ventricular volumes, ejection fractions and myocardial mass "
            f"(at {number(protocol.clinical.myocardial_density)} g/mL) are compared with the "
            "reference’s, and are not ranked."
        )


def _shared(protocol: Protocol, clauses: Callable[[MetricSpec], Iterable[str]]) -> Iterator[str]:
    """Each clause once, with all the metrics that it holds for."""
    metrics = defaultdict(list)
    for name, spec in protocol.metrics.items():
        for clause in () if spec.unavailable else clauses(spec):
            metrics[clause].append(protocol.about[name].title)
    together = defaultdict(list)
    for clause, titles in metrics.items():
        together[in_words(titles)].append(clause)
    for subject, said in together.items():
        yield f"For {subject}, {'; '.join(said)}."


def _scope(protocol: Protocol, spec: MetricSpec) -> Iterator[str]:
    if spec.merge_regions:
        yield "all labels are merged into one region"
    elif spec.regions and set(spec.regions) != set(protocol.regions):
        verb = "is" if len(spec.regions) == 1 else "are"
        yield f"only {in_words(spec.regions, MAX_LISTED)} {verb} scored"
    if spec.reference_slices:
        yield (
            f"both masks of {in_words(spec.reference_slices, MAX_LISTED)} are cut to the slices "
            "from the reference’s first up to, but not including, its last"
        )


def _tolerances(protocol: Protocol) -> Iterator[str]:
    return _shared(protocol, tolerance_of)


def _empty_masks(protocol: Protocol) -> Iterator[str]:
    specs = {
        protocol.about[name].title: spec
        for name, spec in protocol.metrics.items()
        if not (spec.unavailable or spec.about.of_whole_case or spec.about.sums)
    }
    both, reference, prediction = (
        {title: empty_value(spec, key) for title, spec in specs.items()} for key in SITUATIONS
    )
    situations = {"both the reference and the prediction lack a region": both}
    if reference == prediction:
        situations["only one of the two masks lacks a region"] = reference
    else:
        situations["only the reference lacks a region"] = reference
        situations["only the prediction lacks a region"] = prediction
    for situation, rules in situations.items() if specs else ():
        yield f"Where {situation}, {_outcomes(rules)}."
    if any(spec.function == "soft_dice" for spec in specs.values()):
        yield "Probabilities count as empty for Soft Dice only where they are exactly 0."
    stated = {
        t: spec.reference_full for t, spec in specs.items() if spec.reference_full is not None
    }
    if stated:
        yield f"Where a region fills the whole reference, {_outcomes(stated)}."
    if any("undefined" in rules.values() for rules in situations.values()):
        yield (
            "Undefined values are left out of means, but in the ranking a missed region counts "
            "with the metric’s worst value."
        )


def empty_value(spec: MetricSpec, situation: Situation) -> EmptyRule:
    """The rule for such masks, with "formula" worked out where it gives one value."""
    rule = spec.rule(situation)
    if rule != "formula":
        return rule
    if spec.metric.of is not Overlap or spec.plugin or _differs_by_region(spec):
        return BY_FORMULA.get((spec.function, situation), rule)
    values: set[EmptyRule] = set()
    for size in (1000, 3000):
        fp, fn = size * (situation == "reference_empty"), size * (situation == "prediction_empty")
        counts = Overlap(0, fp, fn, 9000 - fp - fn, soft_overlap=0, soft_total=fp)
        value = spec.metric.function(counts, **spec.options)
        values.add("undefined" if value is None else round(value, 6))
    return values.pop() if len(values) == 1 else rule


def _differs_by_region(spec: MetricSpec) -> bool:
    return any(isinstance(value, dict) for value in spec.options.values())


def _outcomes(rules: dict[str, EmptyRule]) -> str:
    titles = defaultdict(list)
    for title, rule in rules.items():
        titles[rule].append(title)
    others = titles.pop("formula", None)
    clauses = [
        f"{in_words(each)} {'is' if len(each) == 1 else 'are'} {_outcome(rule)}"
        for rule, each in titles.items()
    ]
    if others:
        clauses.append(f"each {'other ' * bool(clauses)}metric follows its definition")
    return "; ".join(clauses)


def _outcome(rule: EmptyRule) -> str:
    if rule == "diagonal":
        return "the length of the volume’s diagonal"
    return rule if isinstance(rule, str) else number(rule)


def _crop(protocol: Protocol) -> Iterator[str]:
    if side := protocol.crop:
        yield f"Only the central {side}×{side} voxels of each axial slice are scored."
    elif protocol.files.box:
        yield "Both masks are cut to a box that belongs to the case, and only that is scored."
    else:
        yield "Whole volumes are scored, without a crop."
    if protocol.pad_predictions:
        yield "A prediction may cover another box than the reference, and is cut or padded to it."


def _ranking(protocol: Protocol) -> Iterator[str]:
    ranking = protocol.ranking
    terms = [_term(protocol, entry) for entry in ranking.metrics]
    has_regions = len(protocol.regions) != 1
    takes_all = any("/" not in entry or entry.endswith(EACH_REGION) for entry in ranking.metrics)
    yield scheme_sentence(
        ranking.scheme,
        in_words(terms),
        by_region=has_regions and takes_all,
        subgroups=ranking.subgroups,
        alpha=ranking.alpha or 0.05,
        correction=ranking.correction or "none",
    )
    if len(set(ranking.weights)) > 1:
        weights = (f"{number(w)} for {t}" for t, w in zip(terms, ranking.weights, strict=True))
        yield f"The weights are {in_words(weights)}."
    elif ranking.scheme == "mean" and len(terms) > 1:
        yield "The score is the plain average of those means."
    for name in ranking.metric_names:
        if protocol.about[name].sums:
            yield f"{protocol.about[name].title} is computed from sums over all cases."
    ranked = (protocol.about[name] for name in ranking.metric_names)
    if has_regions and any(not (about.sums or about.of_whole_case) for about in ranked):
        first = "a case’s regions, and then over the cases"
        if protocol.mean_of == "regions":
            first = "the cases, and then over the regions"
        yield f"A metric’s overall mean is taken over {first}."
    if ranking.tie_break:
        yield f"Ties are broken by {_term(protocol, ranking.tie_break)}."
    else:
        yield "Tied entries share the best rank."


def _term(protocol: Protocol, entry: str) -> str:
    metric, _, region = entry.partition("/")
    heading = protocol.heading(metric)
    if region == EACH_REGION:
        return f"{heading} of each region"
    if region == MEAN:
        return f"{heading} averaged over the regions"
    return heading if region in ("", WHOLE_CASE) else f"{heading} of {region}"
