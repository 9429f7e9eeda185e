"""A real installation: `segboard serve` and `segboard worker` as processes, on loopback."""

import functools
import json
import os
import signal
import sys
from contextlib import ExitStack, contextmanager, suppress
from unittest import mock

import httpx2
import psutil
from click.testing import CliRunner
from sqlalchemy import text

from app.accounts.tokens import create_token
from app.accounts.users import create_user
from app.cli.installation import upgrade_database
from app.core.database import engine, session
from app.core.settings import forget_cached
from segboard.cli import main
from segboard.scoring.warm_up import warm_up
from tests.services import HOST, PostgreSQL, Redis, free_ports, wait_until

# On a new checkout, once here and not in every process at the same time, under a time-out.
compile_kernels = functools.cache(warm_up)


class Program(psutil.Popen):
    def job_processes(self, lane="scoring"):
        """Those that are ready for work."""
        ready = {line["pid"] for line in self.site.logged(message="Process ready", lane=lane)}
        return [child for child in self.children() if child.pid in ready and is_running(child)]

    def stop(self, number=signal.SIGKILL):
        """Signal this process alone, and see that none of its children outlives it."""
        if self.poll() is None:
            children = self.children(recursive=True)
            self.send_signal(number)
            self.wait(60)
            wait_until(lambda: not any(map(is_running, children)), "its children to end", 20)


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def as_variables(settings):
    return {f"SEGBOARD_{name.upper()}": str(value) for name, value in settings.items()}


def is_setting(name):
    return name.startswith("SEGBOARD_") and name != "SEGBOARD_REFERENCE_DATA"


class Installation:
    """Settings are given by their names in lower case, and also hold in this process."""

    def __init__(self, folder, environment=(), **settings):
        self.folder = folder
        self.log = folder / "log"
        self.port = free_ports(1)[0]
        self.url = f"http://{HOST}:{self.port}"
        settings = {"data_dir": folder / "data", "worker_processes": 1, **settings}
        self.environment = {
            **{name: value for name, value in os.environ.items() if not is_setting(name)},
            **dict(environment),
            **as_variables(settings),
        }

    def __enter__(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as self.cleanup:
            self.cleanup.callback(forget_cached)
            self.cleanup.enter_context(mock.patch.dict(os.environ, self.environment, clear=True))
            forget_cached()
            self.cleanup.callback(engine().dispose)
            upgrade_database()
            self.http = self.cleanup.enter_context(
                httpx2.Client(
                    base_url=self.url,
                    timeout=120,
                    trust_env=False,
                    limits=httpx2.Limits(max_connections=None),
                )
            )
            self.cleanup = self.cleanup.pop_all()
        return self

    def __exit__(self, error_type, *_):
        self.cleanup.close()
        if error_type and self.log.exists():
            print(self.log.read_text()[-20_000:])

    def command(self, *arguments):
        """Run a subcommand in this process."""
        assert not main([str(argument) for argument in arguments], standalone_mode=False)

    def refusal(self, *arguments):
        """What a subcommand says as it fails."""
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 1, result.output
        return " ".join(result.output.split())

    def start(self, *arguments, **settings):
        compile_kernels()
        with self.log.open("ab") as log:
            program = Program(
                [sys.executable, "-m", "segboard", *map(str, arguments)],
                env=self.environment | as_variables(settings),
                stdout=log,
                stderr=log,
            )
        program.site = self
        self.cleanup.callback(program.stop)
        return program

    def serve(self, processes=1, **settings):
        server = self.start("serve", "--port", self.port, "--processes", processes, **settings)

        def answers():
            assert server.poll() is None, self.log.read_text()
            with suppress(httpx2.TransportError):
                return self.http.get("/healthz").is_success

        wait_until(answers, "the server")
        return server

    def logged(self, **fields):
        """The whole log lines so far that have these fields."""
        whole = self.log.read_text().split("\n")[:-1]
        lines = [json.loads(line) for line in whole if line.startswith("{")]
        return [line for line in lines if fields.items() <= line.items()]

    def add_user(self, name, **rights):
        """The headers that stand for a new user."""
        with session() as db:
            token = create_token(db, create_user(db, name, **rights), "tests")
            db.commit()
        return {"Authorization": f"Bearer {token}"}

    def query(self, statement, **values):
        with engine().begin() as connection:
            return connection.execute(text(statement), values).all()

    def upload(self, user, archive, slug="test", **headers):
        path = f"/api/v1/challenges/{slug}/phases/main/submissions"
        return self.http.post(path, content=archive, headers=user | headers)

    def submit(self, user, archive, slug="test"):
        response = self.upload(user, archive, slug)
        assert response.status_code == 202, response.text
        return response.json()["id"]

    def submission(self, user, number):
        return self.http.get(f"/api/v1/submissions/{number}", headers=user).json()

    def outcome(self, user, number):
        def ended():
            submission = self.submission(user, number)
            return submission["status"] not in ("queued", "running", "scoring") and submission

        return wait_until(ended, f"submission {number}")

    def count_recordings(self):
        """Have the database itself note each time a score's end is written, in `recordings`."""
        note = "INSERT INTO recordings VALUES (new.submission_id);"
        trigger = "CREATE TRIGGER noting AFTER UPDATE OF finished_at ON scores FOR EACH ROW"
        with engine().begin() as connection:
            run = connection.exec_driver_sql
            run("CREATE TABLE recordings (submission_id integer)")
            if connection.dialect.name == "sqlite":
                run(f"{trigger} BEGIN {note} END")
            else:
                body = f"BEGIN {note} RETURN new; END"
                run(f"CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS '{body}'")
                run(f"{trigger} EXECUTE FUNCTION note()")

    def recordings(self):
        return sorted(number for (number,) in self.query("SELECT * FROM recordings"))


@contextmanager
def scaled_out(folder, **settings):
    """An installation with a PostgreSQL and a Redis of its own, and those two."""
    with PostgreSQL() as postgres, Redis() as redis:
        services = {"database_url": postgres.new_database(), "broker_url": redis.url}
        with Installation(folder, **services, **settings) as site:
            yield site, postgres, redis
