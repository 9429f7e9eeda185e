"""Real containers on an engine of the tests' own."""

import gzip
import io
import json
import socket
import subprocess
import sys
import tarfile

import nibabel
import numpy as np
import pytest
import SimpleITK
from click.testing import CliRunner

from segboard import Refused
from segboard.cli import main
from segboard.containers.engine import Engine, EngineUnavailable
from segboard.containers.interface import load_interface, parse_interface
from segboard.containers.limits import RunLimits
from segboard.containers.runner import load_runner
from segboard.io.scans import ScanSet
from tests import plain
from tests.containers.engine import COPY_SCANS, saved_image, tar_of
from tests.services import wait_until

CASES = ["case_1", "case_2"]
AFFINE = np.array([[0, -0.8, 0, 5], [0.7, 0, 0, -3], [0, 0, 2.5, 9], [0, 0, 0, 1]])
SMALL = {
    "case_seconds": 60,
    "memory": "64MiB",
    "processes": 20,
    "case_output": "4MiB",
    "other_files": "16MiB",
    "log_size": "1MiB",
}


@pytest.fixture
def scans(tmp_path):
    rng = np.random.default_rng(0)
    for case in CASES:
        voxels = plain.boxes(rng, (12, 10, 8), [1, 2, 3]).astype(np.int16)
        plain.save(tmp_path / f"scans/{case}.nii.gz", voxels, AFFINE)
    return tmp_path / "scans"


@pytest.fixture
def engine(podman, tmp_path, monkeypatch):
    monkeypatch.setenv("SEGBOARD_CONTAINER_ENGINE", podman.url)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    engine = Engine(podman.url, tmp_path / "cache/segboard/runs")
    yield engine
    assert podman.contents() == []
    assert list(engine.workspaces.glob("*")) == []


@pytest.fixture
def run(engine, scans, tmp_path):
    def run_on_one_case(image, interface="folder", weights=None, **limits):
        chosen = load_interface(interface).model_copy(
            update={"limits": RunLimits(**SMALL | limits)}
        )
        saved = io.BytesIO(saved_image(image) if isinstance(image, str) else image)
        with (
            ScanSet(scans, {}, None) as found,
            load_runner(engine, saved, "image", chosen) as runner,
        ):
            if weights:
                runner.add_weights(io.BytesIO(weights), "weights")
            return runner.run(found, CASES[:1], tmp_path / "output")

    return run_on_one_case


def command(*arguments):
    return CliRunner().invoke(main, ["run", *map(str, arguments)])


@pytest.mark.parametrize("interface", COPY_SCANS)
def test_each_interface_hands_over_the_scans_as_itk_reads_them(engine, scans, tmp_path, interface):
    image, output = tmp_path / "image.tar.gz", tmp_path / "output"
    image.write_bytes(gzip.compress(saved_image(COPY_SCANS[interface], User="1234"), 1))
    done = command(image, scans, output, "--interface", interface)
    assert done.exit_code == 0, done.output
    ending = ".mha" if interface == "grand-challenge" else ".nii.gz"
    assert sorted(path.name for path in output.iterdir()) == [case + ending for case in CASES]
    for case in CASES:
        sent = SimpleITK.ReadImage(scans / f"{case}.nii.gz")
        seen = SimpleITK.ReadImage(output / (case + ending))
        assert np.array_equal(*map(SimpleITK.GetArrayFromImage, (sent, seen)))
        for part in ("GetOrigin", "GetSpacing", "GetDirection"):
            assert getattr(seen, part)() == pytest.approx(getattr(sent, part)(), abs=1e-5)


def test_a_scan_of_another_format_reaches_flare_as_nifti(run, scans, tmp_path):
    original = nibabel.load(scans / "case_1.nii.gz").get_fdata()
    SimpleITK.WriteImage(SimpleITK.ReadImage(scans / "case_1.nii.gz"), scans / "case_1.nrrd")
    (scans / "case_1.nii.gz").unlink()
    assert run(COPY_SCANS["flare"], "flare").files == ["case_1.nii.gz"]
    seen = nibabel.load(tmp_path / "output/case_1.nii.gz")
    assert np.array_equal(seen.get_fdata(), original)
    assert seen.affine == pytest.approx(AFFINE, abs=1e-5)


def test_grand_challenge_gets_its_inputs_file_and_weights(run):
    script = f"cat /input/inputs.json; echo; cat /opt/ml/model/a/w; {COPY_SCANS['grand-challenge']}"
    done = run(script, "grand-challenge", weights=gzip.compress(tar_of({"a/w": b"weights"})))
    listed, weights = done.usage.log.splitlines()
    (given,) = json.loads(listed)
    assert given["socket"] == given["interface"]
    assert (given["socket"]["relative_path"], weights) == ("images/scan", "weights")
    image, weights = io.BytesIO(saved_image(script)), gzip.compress(tar_of({"a/w": b"appended"}))
    with tarfile.open(fileobj=image, mode="a") as tar:
        entry = tarfile.TarInfo("model.tar.gz")
        entry.size = len(weights)
        tar.addfile(entry, io.BytesIO(weights))
    assert run(image.getvalue(), "grand-challenge").usage.log.endswith("appended")
    with pytest.raises(Refused, match="link"):
        run(script, "grand-challenge", weights=tar_of({"w": "/etc"}))


def test_an_image_in_the_engine_is_run_and_keeps_its_tag(engine, podman, scans, tmp_path):
    list(podman.api.load_image(saved_image(COPY_SCANS["folder"])))
    before = podman.api.inspect_image("model:latest")["Id"]
    (tmp_path / "other.tar").write_bytes(saved_image("exit 3"))
    assert "exit code was 3" in command(tmp_path / "other.tar", scans, tmp_path / "a").output
    assert command("model:latest", scans, tmp_path / "b").exit_code == 0
    assert "nor an image" in command("absent", scans, tmp_path / "c").output
    assert podman.api.inspect_image("model:latest")["Id"] == before
    podman.api.remove_image("model:latest")


@pytest.mark.parametrize(
    ("script", "failure", "limits"),
    [
        ("echo oops; exit 2", "crashed", {}),
        ("trap '' TERM; sleep 600", "time", {"case_seconds": 1}),
        ("exec >&- 2>&-; sleep 600", "time", {"case_seconds": 1}),
        ("dd if=/dev/zero of=/dev/null bs=200M count=1", "memory", {}),
        ("cat /dev/zero >/output/a.nii", "output", {}),
        ("head -c 5000000 /dev/zero >/output/a.nii", "output", {}),
        ("for n in $(seq 200); do head -c 1000000 /dev/zero >$n; done; sleep 600", "disk", {}),
        ("yes", "log", {}),
        ("(for n in $(seq 200); do sleep 600 & done); exec sleep 600", "processes", {}),
        ("ln -s /etc/passwd /output/case_1.nii.gz", "output", {}),
        ("mkfifo /output/case_1.nii.gz", "output", {}),
        ("true", "no_output", {}),
    ],
)
def test_a_bad_container_gets_its_verdict_and_leaves_nothing(
    run, tmp_path, script, failure, limits
):
    done = run(script, **limits)
    assert done.failure == failure, done
    assert len(done.usage.log) <= 64 * 1024
    assert not (tmp_path / "output").exists()


@pytest.mark.parametrize("settings", [{"Cmd": ["/absent"]}, {"Cmd": None}, {"User": "absent"}])
def test_a_container_that_cannot_start_is_the_images_fault(run, settings):
    assert run(saved_image("true", **settings)).failure == "not_started"


def test_a_container_is_cut_off_but_may_write_beside_its_code(run):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        script = f"""
            ls /sys/class/net
            echo hello | nc 127.0.0.1 {server.getsockname()[1]} 2>/dev/null || echo unreachable
            grep -E 'CapEff|CapBnd|NoNewPrivs' /proc/self/status | cut -f2
            touch /input/new 2>/dev/null || echo read-only
            ls /input
            touch beside /top /tmp/a /dev/shm/a && echo writable
            grep -c ' /data ' /proc/mounts
            echo "[$CONTAINERS_CONF]"
        """
        settings = {"Volumes": {"/data": {}}, "Env": ["PATH=/bin", "CONTAINERS_CONF"]}
        printed = run(saved_image(script, **settings)).usage.log.split()
        with pytest.raises(BlockingIOError):
            server.accept()
    assert printed == [
        *("lo", "unreachable", "0" * 16, "0" * 16, "1"),
        *("read-only", "case_1.nii.gz", "writable", "0", "[]"),
    ]


def test_what_an_image_holds_in_its_output_folder_is_no_prediction(run):
    stale = {"workspace/outputs": None, "workspace/outputs/case_1.nii.gz": b"old"}
    assert run(saved_image("true", stale), "flare").failure == "no_output"


def test_time_and_memory_are_recorded(run):
    holding = "dd if=/dev/zero bs=30M count=1 2>/dev/null | sleep 2; touch /output/a"
    usage = run(holding).usage
    assert usage.seconds > 1.5  # the engine notes the start a moment after it
    assert 30 * 2**20 < usage.peak_memory <= 64 * 2**20


def test_what_a_killed_runner_left_is_swept(engine, podman, scans, tmp_path):
    (tmp_path / "image.tar").write_bytes(saved_image("sleep 600"))
    arguments = ["run", tmp_path / "image.tar", scans, tmp_path / "output"]
    with subprocess.Popen([sys.executable, "-m", "segboard", *arguments]) as runner:
        try:
            wait_until(podman.api.containers, "the container to start")
            engine.sweep()
            assert podman.api.containers()
        finally:
            runner.kill()
    engine.sweep()


def test_podman_never_runs_without_the_gpu_or_the_runtime_that_was_asked_for(engine, run):
    # Podman 5.4 takes the request, and refuses it on a machine without the device.
    with pytest.raises(EngineUnavailable, match=r"without its GPUs|nvidia\.com/gpu"):
        run(COPY_SCANS["folder"], gpus=1)
    engine.runtime = "runsc"
    with pytest.raises(EngineUnavailable, match="--runtime runsc"):
        run(COPY_SCANS["folder"])
    engine.runtime = "runc"
    assert run(COPY_SCANS["folder"]).failure is None


def test_an_interface_is_written_as_it_is_read():
    limits = RunLimits(memory="1.5GiB", cores=0.5, case_output=1000001)
    for name in COPY_SCANS:
        interface = load_interface(name).model_copy(update={"limits": limits})
        assert parse_interface(interface.to_toml()) == interface


def test_an_absent_engine_is_named(scans, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    done = command("model", scans, tmp_path / "output", "--engine", f"unix://{tmp_path}/absent")
    assert (done.exit_code, "The container engine at" in done.output) == (1, True)
