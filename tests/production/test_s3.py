"""What S3's providers answer to a wrong setting. Every client here has keys, or sends nothing."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from app.core.storage import storage
from segboard.problems import Refused
from tests.processes import Installation
from tests.services import HOST

KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")


@pytest.mark.parametrize("wrong", KEYS)
def test_wrong_keys_are_named(tmp_path, s3_url, wrong):
    with Installation(tmp_path, {wrong: "wrong"}, storage_url=s3_url) as site:
        assert "refuses the keys" in site.refusal("worker")


def test_a_missing_bucket_is_named(tmp_path, s3_url):
    with Installation(tmp_path, storage_url="s3://absent/segboard") as site:
        assert "no such bucket" in site.refusal("worker")


@pytest.mark.parametrize(
    ("asking", "is_allowed"),
    [
        ({}, False),
        ({"AWS_ROLE_ARN": "a role, without its token"}, False),
        ({"SEGBOARD_S3_INSTANCE_ROLE": "true"}, True),
        ({"AWS_ROLE_ARN": "role", "AWS_WEB_IDENTITY_TOKEN_FILE": "token"}, True),
    ],
)
def test_the_machines_own_role_is_used_only_when_asked_for(
    tmp_path, s3_url, monkeypatch, asking, is_allowed
):
    """Setting a client up sends no request, and nothing more is done with it."""
    for name in KEYS:
        monkeypatch.delenv(name)
    with Installation(tmp_path, storage_url=s3_url):
        for name, value in asking.items():
            monkeypatch.setenv(name, value)
        if is_allowed:
            assert storage().store.config["bucket"] == "segboard"
        else:
            with pytest.raises(Refused, match="SEGBOARD_S3_INSTANCE_ROLE"):
                storage()


class WithoutBulkDelete(BaseHTTPRequestHandler):
    def do_DELETE(self):
        self.server.deleted.append(self.path)
        self.send_response(204)
        self.end_headers()


def test_deleting_needs_no_bulk_delete(tmp_path, s3_url):
    with ThreadingHTTPServer((HOST, 0), WithoutBulkDelete) as provider:
        provider.deleted = []
        endpoint = {"AWS_ENDPOINT_URL": f"http://{HOST}:{provider.server_port}"}
        threading.Thread(target=provider.serve_forever, args=(0.02,)).start()
        try:
            with Installation(tmp_path, endpoint, storage_url="s3://bucket/prefix"):
                storage().delete("a")
        finally:
            provider.shutdown()
    assert provider.deleted == ["/bucket/prefix/a"]
