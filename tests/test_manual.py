"""The manual's examples run as they are written."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tomllib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from app.demo import hearts
from app.demo.challenge import ENTRIES, PRIVATE_PATIENTS
from segboard.cli import main
from tests import plain
from tests.manual import PAGES, ROOT, TEXTS
from tests.processes import Installation, compile_kernels
from tests.server.site import CASES, masks, write_folder
from tests.services import INSTALLED_BY_CI, S3, find_program, wait_until

pytestmark = pytest.mark.slow

# A line of each example that no test runs: they install the project or need Docker.
NOT_RUN = ["make demo", "docker compose up"]
NOT_PROGRAMS = {"csv", "html", "json", "mermaid", "nginx", "sql", "text"}

# A server goes to the background, on loopback, and the example goes on once it is ready. A package
# is installed into the test's folder.
SHELL_FUNCTIONS = """
segboard() {
    case $1 in
    serve) command segboard "$@" --host 127.0.0.1 --port "${SITE##*:}" & wait_for database ;;
    worker) command segboard "$@" & wait_for workers ;;
    *) command segboard "$@" ;;
    esac
}
wait_for() { until curl -s "$SITE/readyz" | grep "$1.:true"; do kill -0 $!; sleep 0.2; done; }
pip() { uv pip "$@" --python python --target "$PYTHONPATH"; }
"""


def examples(page):
    """(language, code) of each block that must run."""
    return [
        (language, code)
        for language, code in re.findall(r"^ *```(.*)\n((?s:.*?))```", TEXTS[page], re.MULTILINE)
        if language not in NOT_PROGRAMS and not any(line in code for line in NOT_RUN)
    ]


def execute(*command):
    """What the command prints. The servers that it leaves in the background are ended."""
    with Path("output").open("w+", encoding="utf-8") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True)
        try:
            process.wait()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        output.seek(0)
        printed = output.read()
    assert process.returncode == 0, f"{command[-1].removeprefix(SHELL_FUNCTIONS)}\n{printed}"
    return printed


def follow(page, stand_ins=None):
    """Do what the page's examples say, in order, and return all that they print."""
    programs = {"sh": ["bash", "-ec"], "python": ["python", "-c"]}
    blocks, printed = examples(page), ""
    for index, (language, code) in enumerate(blocks):
        for written, ours in {"https://HOST": os.environ["SITE"], **(stand_ins or {})}.items():
            code = code.replace(written, ours)
        if named := re.match(r"# (\S+)\n", code):
            file = Path(named[1])
            assert any(file.parts[0] in later for kind, later in blocks[index:] if kind == "sh")
            file.parent.mkdir(exist_ok=True)
            file.write_text(code, encoding="utf-8")
        else:
            assert language in programs, f"Name this example's file in its first line:\n{code}"
            printed += execute(*programs[language], SHELL_FUNCTIONS * (language == "sh") + code)
    return printed


@pytest.fixture
def site(tmp_path, monkeypatch):
    """An empty installation, in a folder with the brains that the examples name."""
    monkeypatch.chdir(tmp_path)
    rng, affine = np.random.default_rng(0), np.diag([1.0, 1, 2, 1])
    for case in ("brain_1", "brain_2"):
        mask = np.pad(plain.boxes(rng, (30, 24, 6), [1, 2, 4], count=12), 3)
        plain.save(tmp_path / f"references/{case}.nii.gz", mask, affine)
        plain.save(tmp_path / f"predictions/{case}.nii.gz", np.roll(mask, 3, 2), affine)
        for ending in ("t1", "t1ce", "t2", "flair"):
            plain.save(tmp_path / f"scans/{case}_{ending}.nii.gz", rng.random(mask.shape), affine)
    shutil.make_archive("predictions", "zip", "predictions")
    compile_kernels()
    variables = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(tmp_path / "packages"),
        "COLUMNS": "200",
    }
    with Installation(tmp_path, variables) as installation:
        os.environ["SITE"] = installation.url
        yield installation


def take_part(site, slug, reference, predictions, *options):
    """The headers of a user with predictions for a new challenge, and a token limited to it."""
    shutil.rmtree("predictions")
    shutil.unpack_archive(hearts.write_archive(Path("predictions.zip"), predictions), "predictions")
    archive = hearts.write_archive(Path("masks.zip"), reference)
    site.command("challenge", "create", slug, "--protocol=acdc", "--reference", archive, *options)
    site.serve()
    user, limited = site.add_user("team-a"), {"name": "cluster", "challenge": slug}
    answer = site.http.post("/api/v1/account/tokens", json=limited, headers=user)
    os.environ["SEGBOARD_TOKEN"] = answer.json()["token"]
    return user


def outputs(page):
    """The blocks in which the page shows what a command prints."""
    return re.findall(r"```text\n(.*?)```", TEXTS[page], re.DOTALL)


def test_the_readme_page(site):
    printed = follow("readme")
    assert "brats2020: the mean of 2 cases" in printed
    assert '"database":true' in printed
    assert site.query("SELECT slug FROM challenges") == [("brains",)]


def test_the_participants_page(site):
    reference = hearts.reference_masks()
    Path("private.txt").write_text("\n".join(list(reference)[-2 * PRIVATE_PATIENTS :]))
    demos = hearts.predicted_masks(reference, error=1.0, seed=len(ENTRIES) + 1)
    participant = take_part(site, "demo", reference, demos, "--private-cases=private.txt")
    Path("public.toml").write_text('slug = "demo"\nphases = [{slug="main", reference_public=true}]')
    site.command("challenge", "apply", "public.toml")
    refusal, scores = outputs("participants")

    printed = follow("participants")
    assert "The server would accept this upload." in printed
    assert scores in printed
    assert "'team': 'team-a'" in printed
    outcomes = [site.outcome(participant, number) for number in (1, 2)]
    assert {(each["status"], each["method"]) for each in outcomes} == {("scored", "U-Net")}

    Path("predictions/patient007_frame12.nii.gz").unlink()
    check = ["check", "predictions", "--to", f"{site.url}/challenges/demo/phases/main"]
    assert CliRunner().invoke(main, check).stderr == refusal


def test_the_api_page(site):
    participant = take_part(site, "hearts", masks(), masks(1))
    assert '"entries"' in follow("api")
    outcome = site.outcome(participant, 1)
    assert (outcome["status"], outcome["method"]) == ("scored", "U-Net")


def test_the_organizers_page(site):
    printed = follow("organizers")
    assert "/reset-password?code=" in printed
    assert '"database":true' in printed
    assert site.query("SELECT name, may_create_challenges FROM users") == [("organizer", True)]


def test_the_challenges_page_and_the_reference_masks_page(site):
    organizer = site.add_user("organizer", may_create_challenges=True)
    os.environ["SEGBOARD_TOKEN"] = organizer["Authorization"].removeprefix("Bearer ")
    shutil.make_archive("masks", "zip", write_folder(Path("masks"), masks()))
    Path("private.txt").write_text(f"{CASES[0]}\n")
    site.serve()
    assert "/hearts-2027/phases/validation: version 1 is live" in follow("challenges")
    follow("reference-masks")
    path = "/api/v1/challenges/hearts"
    version = f"{path}/phases/main/versions/2"
    wait_until(
        lambda: site.http.get(version, headers=organizer).json()["status"] == "live", version
    )
    definition = tomllib.loads(site.http.get(f"{path}/definition", headers=organizer).text)
    assert definition["phases"][0]["scoring"]["private_cases"] == CASES[:1]


def test_the_containers_page(site):
    assert "version 2 is live, with 2 public cases under timed" in follow("containers")
    [(modalities,)] = site.query("SELECT CAST(modalities AS text) FROM hidden_scans")
    assert json.loads(modalities) == ["flair", "t1", "t1ce", "t2"]


def test_the_accounts_page(site):
    assert follow("accounts").count("/reset-password?code=") == 2
    assert site.query("SELECT name, is_operator FROM users") == [("organizer-a", True)]


@pytest.mark.usefixtures("site")
def test_the_library_page():
    printed = follow("library")
    assert "['brain_1', 'brain_2']" in printed
    assert 0.3 < float(printed.splitlines()[-1]) < 1


@pytest.mark.usefixtures("site")
def test_the_researchers_page():
    shutil.copytree("references", "baseline")
    assert re.search(r"^1\W+baseline.*\n2\W+predictions", follow("researchers"), re.MULTILINE)
    assert "data:image/png" in Path("report.html").read_text(encoding="utf-8")
    assert "baseline & $" in Path("tables.tex").read_text(encoding="utf-8")


def test_the_researchers_page_shows_the_real_output(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for mask in (data / "kits/reference").glob("*/segmentation.nii.gz"):
        Path("references").mkdir(exist_ok=True)
        Path(f"references/{mask.parent.name}.nii.gz").symlink_to(mask)
    labels = {"kidney": 1, "tumor": 2, "cyst": 3}
    Path("references/dataset.json").write_text(json.dumps({"labels": labels}))
    printed = CliRunner().invoke(main, ["score", "references", str(data / "kits/kits19")]).stdout
    assert printed.startswith(outputs("researchers")[0])


@pytest.mark.usefixtures("site")
def test_the_protocols_page():
    find_program("uv")
    write_folder(Path("livers"), {case: mask.clip(0, 2) for case, mask in masks().items()})
    write_folder(
        Path("predicted-livers"), {case: mask.clip(0, 1) for case, mask in masks().items()}
    )
    printed = follow("protocols")
    assert re.search(r"^lesion +0\.0000 +0\.0000 +500\.0000 +0\.0000", printed, re.MULTILINE)
    assert printed.split()[-1] == "6.0000"  # the centroids are three slices of 2 mm apart


@pytest.mark.usefixtures("site")
def test_the_comparing_page():
    shutil.copytree("predictions", "team-a")
    shutil.copytree("references", "team-b")
    assert re.search(r"^1\W+team-b.*\n2\W+team-a", follow("comparing"), re.MULTILINE)
    assert "team-b" in Path("report.html").read_text(encoding="utf-8")


def test_the_deployment_page_and_the_operations_page(
    postgres_url, redis_url, s3_url, site, tmp_path
):
    compose = find_program("docker-compose", str(INSTALLED_BY_CI))
    stand_ins = {
        "/var/lib/segboard": os.environ["SEGBOARD_DATA_DIR"],
        "postgresql://segboard:PASSWORD@db.internal/segboard": postgres_url,
        "redis://:PASSWORD@redis.internal:6379/0": redis_url,
        "s3://bucket/segboard": s3_url,
        "=...": f"={S3.KEY}",
    }
    assert all(written in TEXTS["deployment"] for written in stand_ins)
    *_, scaled_out = re.findall(r'\{"database".*', follow("deployment", stand_ins))
    assert all(json.loads(scaled_out).values())
    follow("operations")
    with Installation(tmp_path, data_dir="restored") as restored:
        assert restored.query("SELECT name FROM users") == [("operator",)]
    shutil.copy(ROOT / "docker-compose.yml", ".")
    assert "SEGBOARD_PUBLIC_URL: https://challenge.example.org" in execute(compose, "config")


def test_no_other_example_goes_unrun():
    tests = " ".join(globals()).replace("_", "-")
    untested = [page for page in PAGES if examples(page) and f"-the-{page}-page" not in tests]
    assert untested == []
    blocks = "".join(re.findall(r"```.*?```", "".join(TEXTS.values()), re.DOTALL))
    assert [blocks.count(line) for line in NOT_RUN] == [1] * len(NOT_RUN)
