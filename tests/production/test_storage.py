import gc
import hashlib
import io
import random
import shutil
import subprocess
import sys
import zipfile
from datetime import UTC, datetime, timedelta

import anyio
import pytest

from app.core.settings import forget_cached
from app.core.storage import (
    StorageFull,
    StorageUnavailable,
    Stored,
    scratch_folder,
    storage,
    sweep_scratch,
)
from app.core.storage.folder import FolderStorage
from tests.services import HOST, free_ports

LARGE = random.Random(1).randbytes(2**20) * 18  # more than two parts of a multipart upload


@pytest.fixture(autouse=True)
def data_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SEGBOARD_DATA_DIR", str(tmp_path))
    forget_cached()
    yield
    forget_cached()


@pytest.fixture(params=["folder", "s3"])
def files(request, monkeypatch):
    if request.param == "s3":
        monkeypatch.setenv("SEGBOARD_STORAGE_URL", request.getfixturevalue("s3_url"))
    return storage()


async def body(data, error=None):
    for start in range(0, len(data), 65536):
        yield data[start : start + 65536]
    if error:
        raise error


@pytest.mark.parametrize("data", [b"", b"small", LARGE], ids=len)
def test_a_received_file_reads_back(files, data):
    stored = anyio.run(files.receive, "a/b", body(data))
    assert stored == Stored(len(data), hashlib.sha256(data).hexdigest())
    assert files.read("a/b") == b"".join(files.chunks("a/b")) == data


@pytest.mark.parametrize("data", [b"small", LARGE], ids=len)
def test_a_broken_upload_leaves_nothing(files, data, tmp_path):
    with pytest.raises(ConnectionError):
        anyio.run(files.receive, "a/b", body(data, ConnectionError()))
    gc.collect()
    assert not list(files.files())
    assert not [path for path in (tmp_path / "files").rglob("*") if path.is_file()]


def test_seeking_reads_what_a_file_in_memory_does(files):
    data = random.Random(2).randbytes(3_000_000)
    files.write("a", data)
    chance, expected = random.Random(3), io.BytesIO(data)
    with files.open("a") as file:
        for _ in range(40):
            move = chance.choice([(chance.randrange(len(data)), 0), (99, 1), (-22, 2)])
            size = chance.choice([1, 30, 9000, 700_000])
            assert file.seek(*move) == expected.seek(*move)
            assert file.read(size) == expected.read(size)


def test_a_tiny_file_is_no_zip(files):
    files.write("a", b"PK")
    with files.open("a") as file:
        assert not zipfile.is_zipfile(file)


def test_folders_are_listed_and_deleted_by_whole_names(files):
    for key in ["uploads/1/a", "uploads/1/b/c", "uploads/10/a"]:
        files.write(key, b"12")
    listed = {(file.key, file.size) for file in files.files("uploads/1")}
    assert listed == {("uploads/1/a", 2), ("uploads/1/b/c", 2)}
    files.delete_folder("uploads/1/")
    files.delete_folder("absent")
    files.delete("absent")
    assert [file.key for file in files.files()] == ["uploads/10/a"]


def test_a_missing_file_is_not_an_outage(files):
    for reading in (files.read, files.open):
        with pytest.raises(FileNotFoundError):
            reading("absent")


def test_a_bucket_out_of_reach_is_an_outage(s3_url, monkeypatch):
    monkeypatch.setenv("SEGBOARD_STORAGE_URL", s3_url)
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{HOST}:{free_ports(1)[0]}")
    with pytest.raises(StorageUnavailable):
        storage().write("a", b"1")
    with pytest.raises(StorageUnavailable):
        storage().read("a")


def test_a_write_stops_at_the_reserve(tmp_path):
    files = FolderStorage(tmp_path, reserve=2 * shutil.disk_usage(tmp_path).total)
    with pytest.raises(StorageFull):
        files.write("a", b"1")
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


@pytest.mark.parametrize("key", ["../a", "a/../../b", "/a"])
def test_a_key_cannot_leave_the_folder(key):
    with pytest.raises(ValueError, match="not a storage key"):
        storage().path(key)


def test_only_old_drafts_are_swept():
    draft = storage().draft("a")
    storage().sweep_drafts(datetime.now(UTC) - timedelta(hours=1))
    assert draft.temporary.exists()
    storage().sweep_drafts(datetime.now(UTC) + timedelta(hours=1))
    assert not draft.temporary.exists()
    draft.close()


def test_scratch_of_a_dead_process_is_swept_and_that_of_a_live_one_kept(tmp_path):
    crash = "import os, app.core.storage as s\nwith s.scratch_folder(): os._exit(0)"
    subprocess.run([sys.executable, "-c", crash], check=True)
    [abandoned] = (tmp_path / "scratch").glob("*/")
    with scratch_folder() as live:
        sweep_scratch()
        assert live.exists()
        assert not abandoned.exists()
    assert not list((tmp_path / "scratch").iterdir())
