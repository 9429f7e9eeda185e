"""Every published per-case value, through the command."""

import csv
import json
import os
import shlex
from collections import defaultdict
from pathlib import Path

import pytest
from click.testing import CliRunner

from segboard.cli import main


def runs():
    table = Path(os.environ.get("SEGBOARD_REFERENCE_DATA", ""), "expected.csv")
    if not table.is_file():
        return [pytest.param(None, None, id="no data")]
    groups = defaultdict(list)
    for row in csv.DictReader(table.read_text().splitlines()):
        groups[row["reference"], row["predictions"], row["protocol"], row["options"]].append(row)
    return [pytest.param(*group, id=" ".join(group[0][1:])) for group in groups.items()]


@pytest.mark.parametrize(("run", "rows"), runs())
def test_values_match(data, run, rows):
    reference, predictions, protocol, options = run
    arguments = [str(data / reference), str(data / predictions), "--protocol", protocol]
    if protocol.startswith("iac"):
        arguments += ["--metric", "recipe_dice"]
    outcome = CliRunner().invoke(
        main, ["score", *arguments, *shlex.split(options), "--json"], catch_exceptions=False
    )
    assert outcome.exit_code == 0, outcome.output
    cases = json.loads(outcome.stdout)["cases"]
    assert set(cases) == {row["case"] for row in rows}
    for row in rows:
        expected = pytest.approx(float(row["value"]), rel=1e-6, abs=1e-6) if row["value"] else None
        assert cases[row["case"]][row["metric"]][row["region"]] == expected, row
