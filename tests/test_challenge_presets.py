"""Each challenge's preset against its official code's values and its ranking, by the command."""

import csv
import json
import os
import shlex
from collections import defaultdict
from pathlib import Path

import pytest
from click.testing import CliRunner

from segboard.cli import main


def runs(file, *keys):
    table = Path(os.environ.get("SEGBOARD_REFERENCE_DATA", ""), "challenges", file)
    if not table.is_file():
        return [pytest.param(None, id="no data")]
    groups = defaultdict(list)
    for row in csv.DictReader(table.read_text().splitlines()):
        groups[" ".join(row[key] for key in ("protocol", *keys))].append(row)
    return [pytest.param(rows, id=name) for name, rows in groups.items()]


def run(*arguments):
    outcome = CliRunner().invoke(main, [*map(str, arguments), "--json"], catch_exceptions=False)
    assert outcome.exit_code == 0, outcome.output
    return json.loads(outcome.stdout)


def expected(text):
    if text in ("", "inf"):
        return "Infinity" if text else None
    return pytest.approx(float(text), rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("rows", runs("expected.csv", "predictions"))
def test_values_match(data, monkeypatch, rows):
    monkeypatch.chdir(data)
    first = rows[0]
    options = ["--protocol", first["protocol"], *shlex.split(first["options"])]
    result = run("score", first["reference"], first["predictions"], *options)
    found = result["cases"] | {"*": result["summary"]}
    assert set(found) == {row["case"] for row in rows} | {"*"}
    wrong = [
        (row["case"], row["metric"], row["region"], row["value"], value)
        for row in rows
        if (value := found[row["case"]][row["metric"]][row["region"]]) != expected(row["value"])
    ]
    assert wrong == []


@pytest.mark.parametrize("rows", runs("ranks.csv"))
def test_ranks_match(data, monkeypatch, tmp_path, rows):
    monkeypatch.chdir(data)
    protocol = ["--protocol", rows[0]["protocol"]]
    tables = [tmp_path / f"{Path(row['entry']).name}.csv" for row in rows]
    for row, table in zip(rows, tables, strict=True):
        run("score", row["reference"], row["entry"], *protocol, "--csv", table)
    ranking = run("compare", *tables, *protocol, *shlex.split(rows[0]["options"]))["ranking"]
    assert {entry["name"]: (entry["rank"], entry["score"]) for entry in ranking} == {
        table.stem: (int(row["rank"]), expected(row["score"]))
        for row, table in zip(rows, tables, strict=True)
    }
