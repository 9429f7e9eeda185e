"""A Podman engine with storage and a socket of its own, and small images to run on it."""

import hashlib
import io
import json
import platform
import signal
import subprocess
import tarfile
from contextlib import suppress

import docker
import pytest

from tests.services import Service, find_program

# crun refuses hybrid cgroups, and Podman's own limits may be above the machine's.
CONFIGURATION = """
[containers]
default_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "none"
lock_type = "file"
"""

# For each interface, a model whose prediction is the scan itself.
COPY_SCANS = {
    "folder": "cp -r /input/* /output",
    "grand-challenge": "mkdir -p /output/images/mask; cp /input/images/*/* /output/images/mask",
    "flare": "for f in inputs/*; do cp $f outputs/$(basename $f _0000.nii.gz).nii.gz; done",
}


class Podman(Service):
    stop_signal = signal.SIGTERM

    def prepare(self):
        (self.folder / "containers.conf").write_text(CONFIGURATION)
        self.url = f"unix://{self.folder}/engine.sock"
        self.podman = [
            "env",
            f"CONTAINERS_CONF={self.folder}/containers.conf",
            find_program("podman"),
            *(f"--{name}={self.folder}/{name}" for name in ("root", "runroot", "tmpdir")),
        ]

    def command(self):
        return [*self.podman, "system", "service", "--time=0", self.url]

    def answers(self):
        with suppress(docker.errors.DockerException):
            self.api = docker.APIClient(self.url)
            return True

    def stop(self):
        if self.process:
            self.run("rm", "--all", "--force", "--time=0")
        super().stop()

    def run(self, *arguments):
        return subprocess.check_output([*self.podman, *map(str, arguments)], text=True)

    def contents(self):
        """Every container, image and volume."""
        volumes = self.api.volumes()["Volumes"]
        return [*self.api.containers(all=True), *self.api.images(all=True), *volumes]


@pytest.fixture(scope="session")
def podman():
    with Podman() as engine:
        yield engine


def tar_of(files):
    """A text is a link's target, None is a folder, and bytes are an executable file."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.mode = 0o755
            if content is None:
                entry.type = tarfile.DIRTYPE
            elif isinstance(content, str):
                entry.type, entry.linkname = tarfile.SYMTYPE, content
            else:
                entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content) if entry.size else None)
    return packed.getvalue()


def busybox_layer():
    program = find_program("busybox")
    names = set(subprocess.check_output([program, "--list"], text=True).split()) - {"busybox"}
    links = {f"bin/{name}": "busybox" for name in sorted(names)}
    bash = b'#!/bin/sh\nexec sh "$@"\n'
    return tar_of({"bin": None, "bin/busybox": program.read_bytes(), "bin/bash": bash} | links)


def saved_image(script, files=(), tag="model:latest", pack=bytes, **settings):
    """What `docker save` writes for an image that runs `predict.sh` in /workspace."""
    own = {"workspace": None, "workspace/predict.sh": script.encode(), **dict(files)}
    layers = [busybox_layer(), tar_of(own)]
    digests = [hashlib.sha256(layer).hexdigest() for layer in layers]
    defaults = {"Cmd": ["sh", "predict.sh"], "WorkingDir": "/workspace", "Env": ["PATH=/bin"]}
    configuration = {
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
        "os": "linux",
        "config": defaults | settings,
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}" for digest in digests]},
    }
    names = [f"{digest}/layer.tar" for digest in digests]
    manifest = [{"Config": "config.json", "RepoTags": [tag], "Layers": names}]
    documents = {"config.json": configuration, "manifest.json": manifest}
    return tar_of(
        dict(zip(names, map(pack, layers), strict=True))
        | {name: json.dumps(document).encode() for name, document in documents.items()}
    )
