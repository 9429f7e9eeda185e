"""Celery's part: its own tools see the work, and the broker's faults lose none of it."""

import json
import shutil
import subprocess
import sys

import pytest

from app.accounts import rate_limits
from app.core.settings import forget_cached
from app.jobs.broker import celery
from tests.processes import Installation
from tests.services import HOST, Redis, free_ports, wait_until

SCORE = "segboard.score_submission"


def inspect(broker, question):
    command = [sys.executable, "-m", "celery", "-b", broker, "inspect", question, "--json", "-t2"]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def test_celerys_tools_see_a_worker_which_keeps_to_its_queues(site, contest, monkeypatch):
    team, [closed] = site.add_user("team-a"), free_ports(1)
    with Redis() as redis:
        monkeypatch.setenv("SEGBOARD_BROKER_URL", redis.url)
        forget_cached()
        site.environment["CELERY_BROKER_URL"] = f"redis://{HOST}:{closed}"
        worker = site.start("worker", "--queues", "scoring", broker_url=redis.url)
        [process] = wait_until(worker.job_processes, "its process")
        assert site.outcome(team, site.submit(team, contest.archive(1)))["status"] == "scored"

        wait_until(lambda: len(site.logged(message="Job done", submission=1)) == 2, "both stages")
        wait_until(lambda: process.status() == "sleeping", "it to wait for the next job")
        process.suspend()
        number = site.submit(team, contest.archive(2))
        wait_until(lambda: site.submission(team, number)["status"] == "scoring", "the claim")
        [active] = inspect(redis.url, "active").values()
        assert SCORE in [task["name"] for task in active]
        [stats] = inspect(redis.url, "stats").values()
        assert stats["total"][SCORE] >= 2
        process.resume()
        assert site.outcome(team, number)["status"] == "scored"

        analyses = "SELECT DISTINCT status FROM jobs WHERE lane = 'background'"
        assert wait_until(lambda: site.query(analyses), "the sweeper") == [("queued",)]
        assert not worker.job_processes("background")

        redis.stop()
        number = site.submit(team, contest.archive(3))
        wait_until(lambda: "Cannot connect" in site.log.read_text(), "the worker to notice")
        assert site.submission(team, number)["status"] == "queued"
        redis.start()
        assert site.outcome(team, number)["status"] == "scored"


def test_attempts_to_reach_redis_stay_two_seconds_apart(tmp_path, monkeypatch):
    waits, [closed] = [], free_ports(1)
    monkeypatch.setattr("kombu.utils.functional.sleep", lambda _: None)
    with (
        Installation(tmp_path, broker_url=f"redis://{HOST}:{closed}"),
        pytest.raises(Exception, match="refused"),
    ):
        celery().connection_for_read().ensure_connection(lambda _, wait: waits.append(wait), 20)
    assert len(waits) == 20
    assert max(waits) <= 2


class TlsRedis(Redis):
    """Its certificate is signed by itself, and names only the loopback's address."""

    def __init__(self, folder):
        super().__init__()
        self.key, self.certificate = folder / "key.pem", folder / "certificate.pem"
        openssl = shutil.which("openssl") or pytest.skip("openssl is not installed")
        options = f"req -x509 -newkey rsa:2048 -nodes -subj /CN=x -addext subjectAltName=IP:{HOST}"
        files = ["-keyout", self.key, "-out", self.certificate]
        subprocess.run([openssl, *options.split(), *files], capture_output=True, check=True)

    def command(self):
        tls = f"--port 0 --tls-port {self.port} --tls-auth-clients no".split()
        files = ["--tls-key-file", str(self.key), "--tls-cert-file", str(self.certificate)]
        return [*super().command(), *tls, *files]


@pytest.mark.parametrize(
    ("host", "options", "is_trusted"),
    [
        (HOST, "", False),
        (HOST, "?ssl_check_hostname=true", False),
        (HOST, "?ssl_ca_certs={}", True),
        ("localhost", "?ssl_ca_certs={}", False),
    ],
)
def test_rediss_verifies_the_certificate(
    site, tmp_path, monkeypatch, caplog, host, options, is_trusted
):
    with TlsRedis(tmp_path) as redis:
        url = f"rediss://{host}:{redis.port}/0{options.format(redis.certificate)}"
        monkeypatch.setenv("SEGBOARD_BROKER_URL", url)
        forget_cached()
        assert site.http.get("/readyz").json()["broker"] == is_trusted
        caplog.clear()
        rate_limits.spend("1/minute", "anyone")
        assert ("certificate verify failed" not in caplog.text) == is_trusted
