"""Throwaway PostgreSQL, Redis and S3 servers on loopback, and the fixtures that hand them out."""

import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

HOST = "127.0.0.1"
INSTALLED_BY_CI = Path(__file__).parents[1] / ".services" / "bin"


def free_ports(count):
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


def wait_until(condition, what, seconds=90):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {seconds} s for {what}")
        time.sleep(0.05)
    return value


def find_program(name, search_path=None):
    program = shutil.which(name) or (search_path and shutil.which(name, path=search_path))
    if not program:
        pytest.skip(f"{name} is not installed")
    return Path(program)


class Service:
    """A server with its own folder and port, which can be stopped and started again."""

    stop_signal = signal.SIGKILL
    user = None

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="segboard-service-"))
        self.port, *self.spare_ports = free_ports(8)
        self.process = None
        try:
            self.prepare()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def prepare(self):
        pass

    def answers(self):
        with suppress(OSError), socket.create_connection((HOST, self.port)):
            return True

    def start(self):
        log = self.folder / "log"
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                self.command(), stdout=output, stderr=output, cwd=self.folder, user=self.user
            )

        def is_up():
            assert self.process.poll() is None, log.read_text()
            return self.answers()

        wait_until(is_up, type(self).__name__)

    def stop(self):
        if self.process:
            self.process.send_signal(self.stop_signal)
            self.process.wait()


class PostgreSQL(Service):
    stop_signal = signal.SIGQUIT  # no shutdown checkpoint: the next start recovers from a crash

    def prepare(self):
        debian_folders = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        initdb = find_program("initdb", os.pathsep.join(map(str, debian_folders)))
        self.programs = initdb.resolve().parent
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            self.user = "nobody"
            shutil.chown(self.folder, self.user)
        options = "--username=segboard --auth=trust --no-sync --encoding=UTF8 --locale=C"
        subprocess.run(
            [self.programs / "initdb", *options.split(), "data"],
            cwd=self.folder,
            user=self.user,
            check=True,
            stdout=subprocess.DEVNULL,
        )

    def command(self):
        options = f"-D data -h {HOST} -p {self.port} -c unix_socket_directories= -c fsync=off"
        return [self.programs / "postgres", *options.split()]

    def url(self, database):
        return f"postgresql://segboard@{HOST}:{self.port}/{database}"

    def execute(self, statement):
        import psycopg

        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def answers(self):
        import psycopg

        with suppress(psycopg.OperationalError):
            self.execute("SELECT 1")
            return True

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        self.execute(f"CREATE DATABASE {name}")
        return self.url(name)


class PgBouncer(Service):
    """In transaction mode, where nothing that a transaction leaves on its connection is kept."""

    def __init__(self, postgres):
        self.postgres, self.user = postgres, postgres.user

    def prepare(self):
        self.folder.chmod(0o755)
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host={HOST} port={self.postgres.port} user=segboard\n"
            f"[pgbouncer]\nlisten_addr = {HOST}\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\nserver_reset_query_always = 1\n"
        )

    def command(self):
        return [find_program("pgbouncer", "/usr/sbin"), "pgbouncer.ini"]


class Redis(Service):
    def command(self):
        return [
            find_program("redis-server"),
            "--bind",
            HOST,
            "--port",
            str(self.port),
            "--save",
            "",
        ]

    @property
    def url(self):
        return f"redis://{HOST}:{self.port}/0"

    def flush(self):
        import redis

        with redis.Redis.from_url(self.url) as client:
            return client.flushall()


class S3(Service):
    """SeaweedFS. Clients get its endpoint and dummy keys, so they never look for real ones."""

    KEY = SECRET = "segboard-test"

    def prepare(self):
        keys = [{"accessKey": self.KEY, "secretKey": self.SECRET}]
        identity = {"name": "test", "credentials": keys, "actions": ["Admin", "Read", "Write"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))

    def command(self):
        roles = ["master.port", "volume.port", "filer.port"]
        roles += [f"{role}.grpc" for role in [*roles, "s3.port"]]
        options = f"""
            server -dir=. -ip={HOST} -ip.bind={HOST} -master.telemetry=false -master.peers=none
            -master.volumeSizeLimitMB=1024 -volume.max=32 -volume.minFreeSpace=1MiB
            -filer.localSocket=filer.sock -s3.localSocket=s3.sock
            -s3 -s3.port={self.port} -s3.port.iceberg=0 -s3.iam=false -s3.config=s3.json
        """
        ports = [f"-{role}={port}" for role, port in zip(roles, self.spare_ports, strict=True)]
        return [find_program("weed", str(INSTALLED_BY_CI)), *options.split(), *ports]

    def stop(self):
        super().stop()
        for port in self.spare_ports:  # it always puts these in /tmp, and cannot tidy when killed
            for leftover in Path("/tmp").glob(f"seaweedfs-*-grpc-{port}.sock"):
                leftover.unlink()

    @property
    def environment(self):
        return {
            "AWS_ENDPOINT_URL": f"http://{HOST}:{self.port}",
            "AWS_ACCESS_KEY_ID": self.KEY,
            "AWS_SECRET_ACCESS_KEY": self.SECRET,
            "AWS_REGION": "us-east-1",
            "AWS_ALLOW_HTTP": "true",
        }

    def answers(self):
        from obstore.exceptions import BaseError
        from obstore.store import S3Store

        store = S3Store(
            "segboard",  # SeaweedFS makes a bucket at an administrator's first write
            endpoint=self.environment["AWS_ENDPOINT_URL"],
            access_key_id=self.KEY,
            secret_access_key=self.SECRET,
            client_options={"allow_http": True, "timeout": "1s"},
            retry_config={"max_retries": 0},
        )
        with suppress(BaseError, OSError):
            store.put("probe", b"x" * 4096)
            return store.get("probe").bytes()

    def new_folder(self):
        return f"s3://segboard/{uuid.uuid4().hex}"


def pytest_addoption(parser):
    parser.addoption(
        "--database",
        choices=["sqlite", "postgresql"],
        default="sqlite",
        help="the database that the server's tests run on",
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: takes long, so CI runs it only once")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"open_page", "podman", "redis_server", "s3_server"} & set(item.fixturenames):
            item.add_marker("slow")


@pytest.fixture(scope="session")
def postgres_server():
    with PostgreSQL() as server:
        yield server


@pytest.fixture(scope="session")
def redis_server():
    with Redis() as server:
        yield server


@pytest.fixture(scope="session")
def s3_server():
    with S3() as server:
        yield server


@pytest.fixture
def postgres_url(postgres_server):
    """An empty database."""
    url = postgres_server.new_database()
    yield url
    postgres_server.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")


@pytest.fixture
def database_url(request, tmp_path):
    """An empty database of the kind that `--database` names."""
    if request.config.getoption("database") == "postgresql":
        return request.getfixturevalue("postgres_url")
    return f"sqlite:///{tmp_path / 'segboard.db'}"


@pytest.fixture
def redis_url(redis_server):
    redis_server.flush()
    return redis_server.url


@pytest.fixture
def s3_url(s3_server, monkeypatch):
    """An empty folder in a bucket, with the environment set to reach it."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in s3_server.environment.items():
        monkeypatch.setenv(name, value)
    return s3_server.new_folder()
