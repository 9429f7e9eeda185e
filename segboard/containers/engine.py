"""Docker or Podman, through the Docker Engine API, and what a run leaves in it."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from tarfile import TarError
from typing import Any

import docker
from docker.errors import APIError, DockerException, NotFound
from docker.types import DeviceRequest
from requests import RequestException

from segboard.containers.images import SavedImage
from segboard.containers.limits import RunLimits
from segboard.io.limits import DEFAULT_LIMITS
from segboard.problems import Refused
from segboard.scratch import scratch_folder, sweep_scratch

# On each image and container, with the name of its workspace.
LABEL = "segboard.workspace"
REQUEST_SECONDS = 3600  # loading a large image is one request
FIRST_PODMAN_WITH_GPUS = (5, 4)


class EngineUnavailable(Exception):
    """The machine's fault, and never the image's."""


class Engine:
    """`runtime` names an OCI runtime that the engine knows, such as gVisor's `runsc`."""

    def __init__(self, url: str, workspaces: Path, runtime: str | None = None) -> None:
        self.url, self.workspaces, self.runtime = url, workspaces.resolve(), runtime

    @cached_property
    def api(self) -> docker.APIClient:
        return docker.APIClient(self.url, timeout=REQUEST_SECONDS)

    @cached_property
    def info(self) -> dict[str, Any]:
        return self.api.info()

    @cached_property
    def version(self) -> dict[str, Any]:
        return self.api.version()

    @property
    def is_podman(self) -> bool:
        return any("Podman" in part["Name"] for part in self.version.get("Components", ()))

    def require_support(self, limits: RunLimits) -> None:
        """An engine passes over a setting that it does not know, and would run without it."""
        if lacking := [key for key in ("MemoryLimit", "PidsLimit") if not self.info.get(key)]:
            raise EngineUnavailable(
                f"The container engine cannot enforce its {' or '.join(lacking)}."
            )
        if not self.is_podman:
            return
        if self.runtime and self.runtime != Path(self.info["DefaultRuntime"]).name:
            raise EngineUnavailable(
                f"Podman's API cannot choose a runtime. Start it with `--runtime {self.runtime}`."
            )
        release = tuple(map(int, re.findall(r"\d+", self.version["Version"])))
        if limits.gpus and release < FIRST_PODMAN_WITH_GPUS:
            raise EngineUnavailable(
                f"Podman {self.version['Version']} would run the container without its GPUs. "
                "Use Podman 5.4 or newer, or Docker."
            )

    def gpu_request(self, count: int) -> DeviceRequest:
        """Podman reads only requests for named devices of the Container Device Interface."""
        if self.is_podman:
            names = [f"nvidia.com/gpu={index}" for index in range(count)]
            return DeviceRequest(driver="cdi", device_ids=names)
        return DeviceRequest(count=count, capabilities=[["gpu"]])

    @contextmanager
    def reached(self) -> Iterator[None]:
        try:
            yield
        except (DockerException, RequestException, TarError) as error:
            raise EngineUnavailable(
                f"The container engine at {self.url} failed: {error}"
            ) from error

    @contextmanager
    def workspace(self) -> Iterator[Path]:
        """A private folder. What carries its name in the engine goes with it, or by `sweep`."""
        self.sweep()
        with self.reached(), scratch_folder(self.workspaces, self._remove_labelled) as folder:
            yield folder

    def sweep(self) -> None:
        """Remove the containers, images and folders of processes that died."""
        with self.reached():
            sweep_scratch(self.workspaces, self._remove_labelled)

    def _remove_labelled(self, workspace: Path) -> None:
        labelled: dict[str, Any] = {"label": f"{LABEL}={workspace.name}"}
        for container in self.api.containers(all=True, filters=labelled):
            self.remove_container(container["Id"])
        for image in self.api.images(all=True, filters=labelled):
            self.api.remove_image(image["Id"], force=True, noprune=True)

    def kill(self, container: str) -> None:
        with suppress(APIError):  # it has ended by itself
            self.api.kill(container)

    def remove_container(self, container: str) -> None:
        self.kill(container)  # Podman would first wait for it to stop politely
        with suppress(NotFound):
            self.api.remove_container(container, force=True, v=True)

    def load(self, image: SavedImage, workspace: Path) -> str:
        """The digest by which to run the image."""
        platform = f"{self.version['Os']}/{self.version['Arch']}"
        if image.platform != platform:
            message = (
                f"The image is for {image.platform[:40]}, and this machine runs {platform}. "
                f"Build it with `--platform {platform}`."
            )
            raise Refused.because("bad_image", message)
        archive: Any = image.archive({LABEL: workspace.name})
        try:
            errors = [line["error"] for line in self.api.load_image(archive) if "error" in line]
        except APIError as error:
            errors = [str(error.explanation)]
        self.require_room(workspace)
        if any("no space left" in error for error in errors):
            raise EngineUnavailable("The container engine has no room for the image.")
        if errors:
            raise Refused.because("bad_image", f"The image cannot be loaded: {errors[0][:500]}")
        (loaded,) = self.api.images(all=True, filters={"label": f"{LABEL}={workspace.name}"})
        return str(loaded["Id"])

    def require_room(self, workspace: Path) -> None:
        """A file that is deleted while open is in no layer's size, and shows only here."""
        for folder in (workspace, self.info["DockerRootDir"]):
            with suppress(OSError):  # the engine's folder may be out of this process's sight
                if shutil.disk_usage(folder).free < DEFAULT_LIMITS.disk_reserve_bytes:
                    raise EngineUnavailable(f"The disk of {folder} is nearly full.")
