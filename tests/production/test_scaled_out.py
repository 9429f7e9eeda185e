"""The Compose file's commands as plain processes, on PostgreSQL and Redis, behind a proxy."""

import signal

import click
import pytest

from tests.processes import Installation, scaled_out
from tests.production.contest import Contest, stored_summary
from tests.services import wait_until

PROXIED = {
    "Host": "challenge.example.org",
    "Origin": "https://challenge.example.org",
    "X-Forwarded-Proto": "https",
    "X-Forwarded-For": "203.0.113.7",
}


def test_a_running_scaled_out_installation_takes_over_a_backup(tmp_path):
    backup = tmp_path / "backup.zip"
    with Installation(tmp_path / "old") as old:
        contest = Contest(old)
        operator = old.add_user("operator", is_operator=True, password="correct horse")
        old.command("backup", backup)

    with scaled_out(tmp_path / "new") as (site, _, _):
        site.command("migrate")
        worker = site.start("worker")
        site.serve(processes=2)
        wait_until(lambda: all(site.http.get("/readyz").json().values()), "every check to pass")
        site.command("worker", "--check")
        site.command("restore", backup)
        number = site.submit(operator, contest.archive(1))
        assert site.outcome(operator, number)["status"] == "scored"
        assert stored_summary(number) == contest.offline(contest.archive(1))

        form = {"name": "operator", "password": "correct horse"}
        signed_in = site.http.post("/sign-in?code=hidden", data=form, headers=PROXIED)
        assert "Secure" in signed_in.headers["set-cookie"]
        assert signed_in.headers["location"] == "/"
        slashed = site.http.get("/sign-in/", headers=PROXIED)
        assert slashed.headers["location"] == "https://challenge.example.org/sign-in"
        # A request is logged and counted after its answer has gone out.
        [line] = wait_until(lambda: site.logged(message="POST /sign-in"), "its log line")
        assert line["client"] == "203.0.113.7"
        wait_until(lambda: site.logged(status=202), "the upload's log line")
        assert "hidden" not in site.log.read_text()

        # Each new connection may reach either process, and both know of the one upload.
        uploads = 'route="/api/v1/challenges/{slug}/phases/{phase}/submissions",status="202"} 1.0'
        for _ in range(6):
            metrics = site.http.get("/metrics", headers=operator | {"Connection": "close"})
            assert uploads in metrics.text

        worker.stop(signal.SIGTERM)
        assert worker.returncode == 0
        with pytest.raises(click.ClickException, match="No worker"):
            site.command("worker", "--check")
