"""The methods of an evaluation, as one paragraph that can be pasted into a paper."""

from collections.abc import Iterator, Sequence
from importlib.metadata import version

from segboard.protocols.description import rules_in_words
from segboard.stats.analysis import Analysis
from segboard.stats.rows import Layout
from segboard.stats.rules import ALPHA
from segboard.stats.significance import PERMUTATION_DRAWS
from segboard.stats.summaries import SAMPLES
from segboard.wording import counted, in_words

TEST_METHODS = {
    "wilcoxon": (
        "a two-sided Wilcoxon signed-rank test, after averaging each patient’s values and "
        "dropping zero differences"
    ),
    "bootstrap": (
        "a two-sided paired bootstrap test, in which the difference is divided by its standard "
        "deviation over the bootstrap samples and referred to Student’s t distribution, with "
        "Satterthwaite’s degrees of freedom"
    ),
}


def methods_paragraph(layout: Layout, analysis: Analysis, notes: Sequence[str] = ()) -> str:
    """`notes` are sentences on what only the caller knows, such as how gaps were handled."""
    sample = counted(analysis.cases, "case")
    if analysis.patients != analysis.cases:
        sample += f" of {counted(analysis.patients, 'patient')}"
    return " ".join(
        [
            f"Entries are evaluated on {sample}.",
            *_scoring(layout),
            *notes,
            *_statistics(layout, analysis),
            f"All results are computed with segboard {version('segboard')}.",
        ]
    )


def _scoring(layout: Layout) -> Iterator[str]:
    if layout.protocol is None:
        regions = layout.regions[layout.rules.first_metric]
        if len(regions) > 1:
            yield f"The regions are {in_words(regions)}."
        yield from (f"{layout.titles[m]}: {text}" for m, text in layout.definitions.items())
        yield layout.scheme_sentence
        yield "Tied entries share the best rank, and undefined values are left out of means."
        return
    for sentences in rules_in_words(layout.protocol).values():
        yield from sentences


def _statistics(layout: Layout, analysis: Analysis) -> Iterator[str]:
    yield "Ranks use unrounded values."
    for test, columns in layout.tests.items():
        yield f"Each pair of entries is compared on {columns} with {TEST_METHODS[test]}."
    yield (
        "The p-values of all pairs and metrics are corrected together by Holm’s method, and those "
        f"below {ALPHA} are called significant."
    )
    if analysis.patients < analysis.patients_needed:
        yield f"No test can reach that level with fewer than {analysis.patients_needed} patients."
    if analysis.permutation:
        yield (
            "Pairs are also compared with a one-sided permutation test on per-case ranks "
            f"({PERMUTATION_DRAWS:,} draws), without correction."
        )
    yield (
        f"The 95% intervals of scores and ranks are percentiles of {SAMPLES:,} bootstrap samples "
        "of the patients, drawn with a fixed seed, and stability is the median Kendall’s tau-b "
        "between a sample’s ranking and the full one."
    )
