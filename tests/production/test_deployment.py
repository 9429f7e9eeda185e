"""The manual, the Compose file and the migrations, held to the code."""

import importlib
import json
import os
import re
import resource
import shutil
import socket
import subprocess
from contextlib import ExitStack
from ipaddress import ip_network
from pathlib import Path

import click
import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from click.testing import CliRunner
from fastapi.responses import PlainTextResponse
from fastapi.testclient import TestClient
from pydantic import BaseModel, SecretStr, TypeAdapter
from sqlalchemy import JSON
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from app.core.database import engine
from app.core.settings import forget_cached
from migrations.schema import metadata
from segboard.cli import main
from tests.processes import Installation
from tests.production.contest import Contest
from tests.services import HOST, INSTALLED_BY_CI, find_program, free_ports

ROOT = Path(__file__).parents[2]


def all_settings():
    """Each variable's name and field, from every settings class in the source."""
    for path in [*ROOT.glob("app/**/*.py"), *ROOT.glob("worker/*.py")]:
        for name in re.findall(
            r"^class (\w+)\((?:Base|Environment)Settings\)", path.read_text(), re.MULTILINE
        ):
            module = ".".join(path.relative_to(ROOT).with_suffix("").parts)
            module = importlib.import_module(module.removesuffix(".__init__"))
            yield from variables(getattr(module, name), "SEGBOARD_")


def variables(model, prefix):
    for name, field in model.model_fields.items():
        if isinstance(field.default, BaseModel):
            yield from variables(field.annotation, f"{prefix}{name.upper()}__")
        else:
            yield prefix + name.upper(), field


def test_the_manual_lists_every_setting_with_its_default():
    manual = (ROOT / "docs/deployment.md").read_text()
    listed = dict(re.findall(r"^\| `(SEGBOARD_\w+)` \| (.+?) \|", manual, re.MULTILINE))
    fields = dict(all_settings())
    assert listed.keys() == fields.keys()
    for name, field in fields.items():
        if field.default in ("", SecretStr("")):
            assert listed[name] == "none", name
        elif field.default is not None and not field.default_factory:
            stated = TypeAdapter(field.annotation).validate_python(listed[name].strip("`"))
            assert stated == field.default, name


def defaults_differ(_context, _found, column, found_default, _default, wanted):
    """Alembic would have PostgreSQL compare two JSON values, which it cannot."""
    if wanted and isinstance(column.type, JSON):
        return wanted not in (found_default or "")
    return None


def test_the_migrations_equal_the_models(tmp_path, database_url):
    with Installation(tmp_path, database_url=database_url), engine().connect() as connection:
        options = {"compare_server_default": defaults_differ}
        context = MigrationContext.configure(connection, opts=options)
        assert compare_metadata(context, metadata) == []


@pytest.fixture
def compose(tmp_path):
    program = find_program("docker-compose", str(INSTALLED_BY_CI))
    shutil.copy(ROOT / "docker-compose.yml", tmp_path)

    def read(dot_env):
        (tmp_path / ".env").write_text(dot_env)
        return subprocess.run(
            [program, "config", "--format", "json"],
            cwd=tmp_path,
            env={"PATH": os.environ["PATH"], "HOME": str(tmp_path)},
            capture_output=True,
            text=True,
        )

    return read


@pytest.mark.parametrize("dot_env", ["POSTGRES_PASSWORD=a", "REDIS_PASSWORD=b"])
def test_compose_has_no_default_secret(compose, dot_env):
    assert "set it in .env" in compose(dot_env).stderr


def test_compose_publishes_one_port_and_uses_real_commands_and_settings(compose):
    answer = compose("POSTGRES_PASSWORD=a\nREDIS_PASSWORD=b\nSEGBOARD_SIGN_UP=false")
    assert answer.returncode == 0, answer.stderr
    services = json.loads(answer.stdout)["services"]
    published = [(n, port["host_ip"]) for n, s in services.items() for port in s.get("ports", [])]
    assert published == [("web", "127.0.0.1")]
    assert [name for name, service in services.items() if "healthcheck" not in service] == [
        "migrate"
    ]
    known = dict(all_settings())
    for name in ("migrate", "web", "worker"):
        command, *arguments = services[name]["command"]
        main.get_command(click.Context(main), command).make_context(command, arguments)
        environment = services[name]["environment"]
        assert environment["SEGBOARD_SIGN_UP"] == "false"
        assert {name for name in environment if name.startswith("SEGBOARD_")} <= known.keys()


@pytest.mark.parametrize("visitor", ["192.168.4.7", "172.17.4.7", "10.0.4.7"])
def test_under_compose_a_campus_visitor_cannot_choose_an_address(compose, visitor):
    config = json.loads(compose("POSTGRES_PASSWORD=a\nREDIS_PASSWORD=b").stdout)
    trusted = config["services"]["web"]["environment"]["SEGBOARD_TRUSTED_PROXIES"]
    # The host's proxy reaches a container from the first address of the containers' network.
    [network] = config["networks"]["default"]["ipam"]["config"]
    proxy = str(ip_network(network["subnet"])[1])

    def tell_address(scope, receive, send):
        return PlainTextResponse(scope["client"][0])(scope, receive, send)

    client = TestClient(ProxyHeadersMiddleware(tell_address, trusted), client=(proxy, 1))
    assert client.get("/", headers={"X-Forwarded-For": f"203.0.113.9, {visitor}"}).text == visitor


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("BROKER_URL", "amqp://user:hidden@127.0.0.1:1", "SEGBOARD_BROKER_URL"),
        ("DATABASE_URL", "hidden", "SEGBOARD_DATABASE_URL"),
        ("DATABASE_URL", "mysql://user:hidden@127.0.0.1:1/name", "SEGBOARD_DATABASE_URL"),
        ("DATABASE_URL", "postgresql://user:hidden@127.0.0.1:{port}/name", "Connection refused"),
        ("STORAGE_URL", "ftp://user:hidden@127.0.0.1:1", "SEGBOARD_STORAGE_URL"),
        ("PROCESS_MEMORY", "lots", "SEGBOARD_PROCESS_MEMORY"),
        # Such a worker would take every submission, and fail it.
        ("STORAGE_URL", "{folder}/another", "does not hold this installation's files"),
    ],
)
def test_a_worker_with_a_wrong_setting_says_so_and_stops(tmp_path, name, value, words):
    with Installation(tmp_path) as site:
        Contest(site, cases=1)
        forget_cached()
        value = value.format(port=free_ports(1)[0], folder=tmp_path)
        result = CliRunner().invoke(main, ["worker"], env={f"SEGBOARD_{name}": value})
    assert result.exit_code == 1
    assert words in result.output
    assert "hidden" not in result.output


def test_a_port_in_use_is_named_before_anything_starts(tmp_path):
    with Installation(tmp_path) as site, socket.create_server((HOST, site.port)):
        result = CliRunner().invoke(main, ["serve", "--port", str(site.port)])
    assert result.exit_code == 1
    assert "Worker" not in result.output
    assert f"Port {site.port} is in use" in result.output


def test_idle_connections_do_not_use_up_a_low_limit_of_open_files(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with Installation(tmp_path) as site, ExitStack() as idle:
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, limits[1]))
        try:
            site.serve()
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        for _ in range(300):
            idle.enter_context(socket.create_connection((HOST, site.port), timeout=30))
        assert site.http.get("/", timeout=20).status_code == 200
