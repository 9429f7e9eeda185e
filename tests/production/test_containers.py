"""Containers on real installations: the embedded server, and runners on PostgreSQL with Redis."""

import gzip
import json
import re
from contextlib import suppress
from pathlib import Path

import psycopg
import pytest
from click.testing import CliRunner
from docker.errors import APIError

import segboard
from app.core.storage import StorageUnavailable, open_storage, storage
from segboard.cli import main
from tests.containers.engine import COPY_SCANS, saved_image, tar_of
from tests.processes import Installation
from tests.server.site import CASES, masks, write_folder
from tests.services import S3, wait_until

MANUAL = (Path(__file__).parents[2] / "docs/containers.md").read_text()


def create(site, slug, interface, cases):
    folder = site.folder / slug
    truth, scans = (write_folder(folder / str(seed), masks(seed, cases)) for seed in (0, 1))
    options = ["--reference", truth, "--scans", scans, "--containers", interface]
    site.command("challenge", "create", slug, "--protocol", "acdc", *options)
    return truth, scans


def check_each_interface(site):
    """From `segboard submit` to the values that `segboard run` and `segboard score` give."""
    token = site.add_user("team")["Authorization"].removeprefix("Bearer ")
    for interface, script in COPY_SCANS.items():
        truth, scans = create(site, interface, interface, CASES[:2])
        image, output = site.folder / "image.tar.gz", site.folder / interface / "output"
        image.write_bytes(gzip.compress(saved_image(script), 1))
        address = f"{site.url}/challenges/{interface}/phases/main"
        arguments = ["submit", str(image), "--to", address, "--json"]
        done = CliRunner().invoke(main, arguments, env={"SEGBOARD_TOKEN": token})
        assert done.exit_code == 0, done.output
        number = json.loads(done.stdout)["id"]
        site.command("run", image, scans, output, "--interface", interface)
        [(stored,)] = site.query(
            "SELECT CAST(public_summary AS text) FROM scores WHERE submission_id = :n", n=number
        )
        assert json.loads(stored) == segboard.score(truth, output, "acdc").summary


def test_the_embedded_server_scores_each_interface(tmp_path, podman):
    cache = {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    with Installation(tmp_path, cache, container_engine=podman.url) as site:
        site.serve()
        check_each_interface(site)
        wait_until(lambda: podman.contents() == [], "the engine to be empty")


class RunnersS3(S3):
    """With a second key, which has the rights that the manual lists."""

    def prepare(self):
        super().prepare()
        rows = re.findall(r"\| `([\w/*]+)` \| (read|read and write) \|", MANUAL)
        actions = [
            f"{right.title()}:segboard/site/{keys.rstrip('*')}*"  # SeaweedFS knows only prefixes
            for keys, rights in rows
            for right in rights.split(" and ")
        ]
        keys = [{"accessKey": "runner", "secretKey": "runner"}]
        identities = json.loads((self.folder / "s3.json").read_text())
        identities["identities"] += [{"name": "runner", "credentials": keys, "actions": actions}]
        (self.folder / "s3.json").write_text(json.dumps(identities))


def let_finish(podman):
    for container in podman.api.containers():
        with suppress(APIError):  # it has just ended
            podman.api.put_archive(container["Id"], "/tmp", tar_of({"go": b""}))


def test_runners_that_cannot_read_the_masks_share_an_entry_and_outlive_a_kill(
    tmp_path, podman, postgres_url, redis_url, monkeypatch
):
    services = {"database_url": postgres_url, "broker_url": redis_url, "lease_seconds": 10}
    keys = {"AWS_ACCESS_KEY_ID": "runner", "AWS_SECRET_ACCESS_KEY": "runner"}
    runners_url = postgres_url.replace("segboard@", "runner@")
    with (
        RunnersS3() as s3,
        Installation(
            tmp_path,
            s3.environment | {"XDG_CACHE_HOME": str(tmp_path / "cache")},
            storage_url="s3://segboard/site",
            **services,
        ) as site,
    ):
        with psycopg.connect(postgres_url) as connection:
            connection.execute(re.search(r"```sql\n(.*?)```", MANUAL, re.DOTALL)[1])
        site.count_recordings()
        site.serve()
        site.start("worker")  # without an engine
        site.environment |= keys

        def start_runner(name):
            own = {"database_url": runners_url, "data_dir": tmp_path / name}
            return site.start("worker", "--queues=containers", container_engine=podman.url, **own)

        first, _ = start_runner("first"), start_runner("second")
        with monkeypatch.context() as patch:
            patch.setenv("SEGBOARD_CONTAINER_ENGINE", podman.url)
            check_each_interface(site)

        def done():
            ran = "SELECT cases, seconds FROM container_runs WHERE is_done AND NOT is_tryout"
            return site.query(f"{ran} AND submission_id = :n ORDER BY id", n=number)

        create(site, "test", "flare", CASES[:4])
        team = site.add_user("other")
        script = f"until [ -e /tmp/go ]; do sleep 0.1; done; {COPY_SCANS['flare']}"
        number = site.submit(team, saved_image(script))
        wait_until(lambda: len(podman.api.containers()) == 2, "both runners to take a case")
        let_finish(podman)
        wait_until(lambda: len(done()) == len(podman.api.containers()) == 2, "the other cases")
        before = done()
        assert site.submission(team, number)["status"] == "running"
        first.stop()
        start_runner("first")  # which removes what it left
        wait_until(lambda: let_finish(podman) or len(done()) == 4, "the lost case")
        assert site.outcome(team, number)["status"] == "scored"
        assert done()[:2] == before
        assert site.recordings() == [1, 2, 3, number]
        wait_until(lambda: podman.contents() == [], "the engine to be empty")
        wait_until(lambda: not list(tmp_path.glob("*/runs/*")), "the folders to be gone")
        assert "permission denied" not in site.log.read_text()

        hidden = [file.key for name in ("references", "sources") for file in storage().files(name)]
        with monkeypatch.context() as patch:
            for name, value in keys.items():
                patch.setenv(name, value)
            as_runner = open_storage()
            assert as_runner.read("owner")
            for key in (hidden[0], hidden[-1]):
                with pytest.raises(StorageUnavailable):
                    as_runner.read(key)
        with psycopg.connect(runners_url, autocommit=True) as connection:
            for table in ("versions", "error_maps", "case_values", "api_tokens"):
                with pytest.raises(psycopg.errors.InsufficientPrivilege):
                    connection.execute(f"SELECT * FROM {table}")
