"""What segboard adds to the engine's own work: `python -m benchmarks.containers`.

It starts a Podman of its own. The scans and the image are synthetic. It needs five times the
image's size in temporary disk space.
"""

import contextlib
import hashlib
import io
import json
import os
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import click
import numpy as np

from benchmarks.harness import SEGBOARD, megabytes, print_table, seconds_and_megabytes
from benchmarks.servers import wait_until_idle, wait_until_scored
from tests.containers.engine import COPY_SCANS, Podman, saved_image
from tests.processes import Installation, Program
from tests.server.site import write_folder

SHAPE = (240, 240, 155)
MAX_SECONDS_ADDED = 0.5
MAX_GROWTH_MEGABYTES = 100


def create_phase(site: Installation, slug: str, cases: int) -> Path:
    """The scans are the masks, so that the model has only to copy them."""
    mask = np.zeros(SHAPE, np.uint8, order="F")
    for label in (1, 2, 3):
        mask[(slice(60 + 10 * label, 150 - 10 * label),) * 3] = label
    scans = write_folder(site.folder / slug, {f"case_{n}": mask for n in range(cases)})
    options = ["--protocol", "iac-acdc", "--crop", "none", "--reference", scans, "--scans", scans]
    with contextlib.redirect_stdout(sys.stderr):
        site.command("challenge", "create", slug, *options, "--containers", "flare")
    return scans


def seconds_of_entry(site: Installation, user: dict[str, str], slug: str) -> float:
    image, start = saved_image(COPY_SCANS["flare"]), time.perf_counter()
    wait_until_scored(site, number := site.submit(user, image, slug), pause=0.05)
    seconds = time.perf_counter() - start
    assert site.submission(user, number)["summary"]["soft_dice"]["mean"] == 1
    return seconds


def seconds_of_bare_run(podman: Podman, scans: Path, rounds: int) -> float:
    """Create, start, wait and remove, through the same API, as `docker run --rm` does."""
    api, script = podman.api, "mkdir outputs; cp inputs/* outputs"
    list(api.load_image(saved_image(script)))
    config = api.create_host_config(network_mode="none", binds=[f"{scans}:/workspace/inputs:ro"])
    start = time.perf_counter()
    for _ in range(rounds):
        container = api.create_container("model:latest", host_config=config)
        api.start(container)
        assert api.wait(container)["StatusCode"] == 0
        api.remove_container(container)
    seconds = (time.perf_counter() - start) / rounds
    api.remove_image("model:latest")
    return seconds


def write_large_image(path: Path, size: int) -> None:
    """The small image, with one more layer that holds a file of this size."""
    layer = path.with_suffix(".layer")
    with tarfile.open(layer, "w") as tar, Path("/dev/zero").open("rb") as zeros:
        tar.addfile(_entry("weights", size), zeros)
    with layer.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    small = io.BytesIO(saved_image(COPY_SCANS["flare"]))
    with tarfile.open(fileobj=small) as source, tarfile.open(path, "w") as image:
        files = {entry.name: source.extractfile(entry).read() for entry in source}
        manifest, config = (json.loads(files[f"{name}.json"]) for name in ("manifest", "config"))
        manifest[0]["Layers"].append("weights.tar")
        config["rootfs"]["diff_ids"].append(f"sha256:{digest}")
        files["manifest.json"], files["config.json"] = (
            json.dumps(document).encode() for document in (manifest, config)
        )
        for name, content in files.items():
            image.addfile(_entry(name, len(content)), io.BytesIO(content))
        image.add(layer, "weights.tar")
    layer.unlink()


def _entry(name: str, size: int) -> tarfile.TarInfo:
    entry = tarfile.TarInfo(name)
    entry.size = size
    return entry


def growth_by_image(site: Installation, server: Program, size: int) -> tuple[float, list[float]]:
    """The seconds, and how much the peak grows of the command, the server and the runner."""
    small, large = site.folder / "small.tar", site.folder / "large.tar"
    small.write_bytes(saved_image(COPY_SCANS["flare"]))
    write_large_image(large, size)
    submit = [SEGBOARD, "submit", "--to", f"{site.url}/challenges/one/phases/main"]
    _, usual = seconds_and_megabytes(*submit, small)
    pids = [server.pid, *(process.pid for process in server.job_processes("containers"))]
    before = [megabytes(pid, "VmRSS") for pid in pids]
    seconds, peak = seconds_and_megabytes(*submit, large)
    grown = [megabytes(pid, "VmHWM") - was for pid, was in zip(pids, before, strict=True)]
    return seconds, [peak - usual, *grown]


@click.command()
@click.option("--cases", default=10)
@click.option("--gigabytes", default=5.0, help="The large image's size; 0 leaves it out.")
def main(cases: int, gigabytes: float) -> None:
    with (
        tempfile.TemporaryDirectory() as name,
        Podman() as podman,
        Installation(Path(name), container_engine=podman.url) as site,
    ):
        scans, _ = create_phase(site, "one", 1), create_phase(site, "many", 1 + cases)
        user, server = site.add_user("team"), site.serve()
        os.environ["SEGBOARD_TOKEN"] = user["Authorization"].removeprefix("Bearer ")
        seconds_of_entry(site, user, "one")  # which starts the runner's process
        wait_until_idle(server)
        bare = seconds_of_bare_run(podman, scans, cases)
        one, many = (seconds_of_entry(site, user, slug) for slug in ("one", "many"))
        added, growth = (many - one) / cases - bare, [0.0]
        print_table(
            ["entry of one case, s", "each further case, s", "the engine alone, s", "added, s"],
            [[f"{seconds:.2f}" for seconds in (one, bare + added, bare, added)]],
        )
        if gigabytes:
            seconds, growth = growth_by_image(site, server, int(gigabytes * 1e9))
            grew = [f"{who} grew, MB" for who in ("`segboard submit`", "server", "runner")]
            print_table(
                ["image", "check, upload, run and score, s", *grew],
                [[f"{gigabytes:g} GB", *(f"{figure:.0f}" for figure in (seconds, *growth))]],
            )
    if added >= MAX_SECONDS_ADDED or max(growth) >= MAX_GROWTH_MEGABYTES:
        raise click.ClickException(
            f"segboard may add less than {MAX_SECONDS_ADDED} s and {MAX_GROWTH_MEGABYTES} MB."
        )


if __name__ == "__main__":
    main()
