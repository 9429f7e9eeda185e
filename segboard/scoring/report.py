"""`segboard score --report`: one result as an HTML file, with pictures of its worst cases."""

from base64 import b64encode
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from markupsafe import Markup

from segboard.metrics.values import MEAN, shown_regions
from segboard.problems import Refused
from segboard.protocols.description import rules_in_words
from segboard.scoring.pictures import CasePicture, case_picture
from segboard.scoring.predictions import Predictions
from segboard.scoring.reference_set import ReferenceSet
from segboard.scoring.results import Result
from segboard.stats.breakdown import Box, box_of
from segboard.stats.one_entry import scores_of
from segboard.stats.report.environment import STYLESHEETS, stylesheet, template_environment

PICTURED_CASES = 6


class WorstCase(NamedTuple):
    case: str
    region: str | None
    picture: CasePicture

    @property
    def url(self) -> str:
        return f"data:image/png;base64,{b64encode(self.picture.png).decode()}"


def write_report(path: Path, result: Result, references: ReferenceSet, given: Predictions) -> None:
    worst = []
    for case in result.worst_cases(PICTURED_CASES):
        reference, region = references.read(case), result.worst_region(case)
        picture = case_picture(result.protocol, reference, given.mask(reference), region)
        worst.append(WorstCase(case, region, picture))
    try:
        path.write_bytes(_page(result, worst))
    except OSError as error:
        raise Refused.unwritable(path, error) from None


def _page(result: Result, worst: list[WorstCase]) -> bytes:
    protocol = result.protocol
    scores = scores_of(protocol, result.measures)
    distributions: dict[str, dict[str, Box]] = {}
    for (metric, region), values in scores.values.items():
        if region in shown_regions({metric: result.summary[metric]}) and (box := box_of(values[0])):
            distributions.setdefault(metric, {})[region] = box
    stated = rules_in_words(protocol)
    del stated["Ranking"]
    template = template_environment().get_template("report/result.html")
    return template.render(
        result=result,
        protocol=protocol,
        regions=shown_regions(result.summary),
        patients=scores.patient_count,
        distributions=distributions,
        worst=worst,
        stated=stated,
        MEAN=MEAN,
        zip=zip,
        release=version("segboard"),
        stylesheet=Markup("".join(map(stylesheet, STYLESHEETS))),
    ).encode()
