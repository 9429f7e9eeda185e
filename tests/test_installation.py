"""A built wheel, installed in a clean environment outside the checkout."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest

from tests.services import wait_until

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parent.parent


@pytest.fixture
def command(tmp_path, monkeypatch):
    """The `segboard` of a new environment, which has none of the tests' packages."""
    uv = shutil.which("uv", path=Path(sys.executable).parent)
    if uv is None:
        pytest.skip("uv is not installed beside this Python")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)

    def run_uv(*arguments):
        subprocess.run([uv, "--quiet", *arguments], cwd=tmp_path, check=True)

    run_uv("build", "--wheel", "--out-dir", ".", ROOT)
    run_uv("venv", "--python", sys.executable, "clean")
    (wheel,) = tmp_path.glob("*.whl")
    run_uv("pip", "install", "--python", "clean", "--constraint", ROOT / "requirements.lock", wheel)
    return tmp_path / "clean/bin/segboard"


def test_only_the_name_segboard_is_installed(command):
    listed = "import importlib.metadata as m; print(*{f.parts[0] for f in m.files('segboard')})"
    names = subprocess.check_output([command.with_name("python"), "-I", "-c", listed], text=True)
    assert {name for name in names.split() if not name.endswith(".dist-info")} == {"..", "segboard"}


def test_a_users_own_packages_keep_their_names(command, tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/model.py").write_text("print('mine')")
    script = "from segboard.cli import main; import app.model"
    python = command.with_name("python")
    assert subprocess.check_output([python, "-c", script], cwd=tmp_path) == b"mine\n"


def test_the_demo_prints_a_way_in_that_works_and_leaves_nothing_behind(
    command, tmp_path, monkeypatch
):
    monkeypatch.setenv("SEGBOARD_DATABASE_URL", f"sqlite:///{tmp_path / 'real.db'}")
    for name in ("app", "worker", "migrations", "templates"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('the user’s own file was run')")
    monkeypatch.setenv("PYTHONPATH", ".")
    output = tmp_path / "output"
    with output.open("w") as file:
        demo = subprocess.Popen([command, "demo"], stdout=file, cwd=tmp_path)
    try:
        wait_until(lambda: "Ctrl+C" in output.read_text() or demo.poll(), "the demo", 240)
        printed = output.read_text()
        password = re.search(r"participant +with the password +(\S+)", printed)[1]
        archive = Path(re.search(r"To upload +(.+)", printed)[1])
        with httpx2.Client(base_url=re.search(r"http://\S+", printed)[0] + "/api/v1") as api:
            phase = "/challenges/demo/phases/main"
            entries = api.get(f"{phase}/leaderboard").json()["entries"]
            ranked = [entry["team"] for entry in entries if entry["rank"]]
            assert (len(ranked), ranked[-2:]) == (6, ["team-d", "team-e"])
            for kind in ("announcements", "questions"):
                assert api.get(f"/challenges/demo/{kind}").json()["total"] == 1
            token = api.post("/sign-in", json={"name": "participant", "password": password}).json()
            api.headers["Authorization"] = f"Bearer {token['token']}"
            url = api.post(f"{phase}/submissions", content=archive.read_bytes()).json()["url"]
            wait_until(lambda: api.get(url).json()["status"] == "scored", "the upload's score")
            assert api.get(f"{url}/standing").json()["change"] > 0
            assert api.get(f"{url}/viewer/scan.nii.gz?case=patient001_frame01").is_success
            leaderboard = re.search(r"Leaderboard +(\S+)", printed)[1]
            assert "team-a" in api.get(leaderboard).text
            assert api.get(leaderboard.split("/challenges")[0] + "/static/site.css").is_success
    finally:
        demo.terminate()
        demo.wait(60)
    assert not archive.parent.exists()
    assert not (tmp_path / "real.db").exists()
