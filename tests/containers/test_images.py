import bz2
import gzip
import io
import json
import tarfile

import pytest

from segboard import Refused
from segboard.containers.images import open_image
from segboard.containers.interface import parse_interface
from segboard.containers.limits import RunLimits
from tests.containers.engine import saved_image, tar_of


@pytest.fixture
def rewrite(tmp_path):
    def files_for_the_engine(saved, image_size="4MB"):
        with open_image(
            io.BytesIO(saved), RunLimits(image_size=image_size), tmp_path, "i"
        ) as image:
            return unpacked(b"".join(image.archive({"ours": "1"})))

    return files_for_the_engine


def unpacked(packed):
    with tarfile.open(fileobj=io.BytesIO(packed)) as tar:
        return {entry.name: tar.extractfile(entry).read() for entry in tar}


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_the_engine_gets_no_tag_volume_label_or_health_check(rewrite, pack):
    extras = {"volumes": {"/a": {}}, "Healthcheck": {"Test": ["x"]}, "Labels": {"theirs": "1"}}
    files = rewrite(pack(saved_image("true", pack=pack, **extras)))
    assert json.loads(files["manifest.json"]) == [
        {"Config": "config.json", "Layers": ["0.tar", "1.tar"]}
    ]
    assert json.loads(files["config.json"])["config"] == {
        "Cmd": ["sh", "predict.sh"],
        "Env": ["PATH=/bin"],
        "Labels": {"ours": "1"},
        "WorkingDir": "/workspace",
    }


def test_a_layer_may_be_a_link_to_another(rewrite):
    files = unpacked(saved_image("true"))
    layer = next(iter(files))
    linked = files | {"real.tar": files[layer], layer: "../real.tar"}
    assert rewrite(tar_of(linked))["0.tar"] == files[layer]


def test_what_would_unpack_without_bound_is_refused(rewrite):
    zeros = {"zeros": bytes(13 * 10**6)}
    empty_files = {f"f{number}": b"" for number in range(3000)}
    for saved in (
        saved_image("true", zeros),
        gzip.compress(saved_image("true", zeros), 1),
        saved_image("true", zeros, pack=gzip.compress),
        saved_image("true", empty_files, pack=gzip.compress),
    ):
        with pytest.raises(Refused) as refusal:
            rewrite(saved)
        assert refusal.value.problems[0].code == "too_large"


def test_what_is_no_whole_image_is_refused_with_its_cause(rewrite):
    good = saved_image("true")
    files = unpacked(good)
    twice = json.dumps(json.loads(files["manifest.json"]) * 2).encode()
    for saved, cause in [
        (b"", "not a tar"),
        (gzip.compress(b"text" * 1000), "not a tar"),
        (tar_of({"bin/sh": b"from docker export"}), "lacks manifest.json"),
        (tar_of(files | {"manifest.json": twice}), "does not describe one image"),
        (tar_of(files | {next(iter(files)): tar_of({"a": b""})}), "digests"),
        (saved_image("true", pack=bz2.compress), "other than gzip"),
        (gzip.compress(good, 1)[:-5000], "truncated"),
        (good[: len(good) // 2], "corrupt"),
    ]:
        with pytest.raises(Refused, match=cause):
            rewrite(saved)


@pytest.mark.parametrize(
    "line",
    [
        'weights_folder = "/in/model"',
        'weights_folder = "/a:/b"',
        'scan_name = "../{id}.mha"',
        'scan_name = "{id.__class__}.mha"',
        'output_name = "{id}.mha"',
        "limits.memory = 0",
    ],
)
def test_a_wrong_interface_is_refused(line):
    start = 'name = "own"\ninput_folder = "/in"\noutput_folder = "/out"\n'
    assert parse_interface(start).name == "own"
    with pytest.raises(Refused):
        parse_interface(start + line)
