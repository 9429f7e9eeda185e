"""One container, from its creation to its end: cut off from everything, and watched."""

import re
import tarfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from docker.errors import APIError, NotFound
from docker.types import LogConfig, Ulimit
from requests import JSONDecodeError

from segboard.containers.engine import Engine, EngineUnavailable
from segboard.containers.limits import RunFailed, RunLimits
from segboard.io.streams import Stream, stream_of

SAMPLE_SECONDS = 0.1
DISK_SECONDS = 0.5
KEPT_LOG_BYTES = 64 * 1024
MAX_OPEN_FILES = 16384
MAX_USER_THREADS = 32768  # of the whole host; a container's own limit is its cgroup's
KILLED = 137  # the status of a process that the kernel ended; Podman reports nothing more of it
OWN_USER_NAMESPACE = {"UsernsMode": "auto:size=65536"}
# How Docker, Podman and their runtimes say that an entry point, a user or a folder is wrong.
FAULTS_OF_AN_IMAGE = re.compile(
    r"\bexec\b|executable|no command|unable to find (user|group)|chdir|workdir|not a directory",
    re.IGNORECASE,
)


@dataclass
class Usage:
    """Memory and processor time are sampled, so a run's last moment is not in them."""

    seconds: float = 0
    peak_memory: int = 0
    cpu_seconds: float = 0
    log: str = ""  # the end of what it printed


class Sandbox:
    def __init__(
        self, engine: Engine, workspace: Path, container: str, limits: RunLimits, cases: int
    ) -> None:
        self.engine, self.workspace, self.id, self.limits = engine, workspace, container, limits
        self.max_seconds = cases * limits.case_seconds
        self.max_written = _max_written(limits, cases)
        self.usage = Usage()
        self._log, self._printed = b"", 0

    def make_empty_folder(self, path: str) -> None:
        """Open to any user, like /tmp. A file goes there first, to displace the image's folder."""
        packed = b""
        for name, kind, mode in (
            (".", tarfile.DIRTYPE, 0o755),
            ("tmp", tarfile.DIRTYPE, 0o1777),
            (path[1:], tarfile.REGTYPE, 0o600),
            (path[1:], tarfile.DIRTYPE, 0o777),
        ):
            entry = tarfile.TarInfo(name)
            entry.type, entry.mode = kind, mode
            packed += entry.tobuf()
        with _failing_to_start():
            # No padding after the end mark: Podman leaves it unread, and may report a broken pipe.
            self.engine.api.put_archive(self.id, "/", packed + bytes(2 * tarfile.BLOCKSIZE))

    def run(self, tick: Callable[[], None]) -> None:
        """Raises `RunFailed` unless it ends well. `tick` may raise to give the run up."""
        with _failing_to_start():
            # The engine keeps no log, which could fill its disk.
            printed = self.engine.api.attach(self.id, stream=True)
            reader = threading.Thread(target=self._read_log, args=[printed], daemon=True)
            reader.start()
            self.engine.api.start(self.id)
        try:
            state = self._watch(reader, tick)
        finally:
            self.engine.kill(self.id)
            self.engine.api.wait(self.id)  # until Podman has tidied up, its files cannot be read
            reader.join(10)
            self.usage.log = self._log.decode(errors="replace").replace("\0", "")
        started, ended = (datetime.fromisoformat(state[key]) for key in ("StartedAt", "FinishedAt"))
        # Podman notes the start a moment late, by when a very short run has ended.
        self.usage.seconds = max(0.0, (ended - started).total_seconds())
        self._check_time_and_log()
        self._check_disk()
        if state["ExitCode"] == KILLED or (state["ExitCode"] and state["OOMKilled"]):
            raise RunFailed("memory", f"The limit is {self.limits.memory:,} bytes.")
        if state["ExitCode"]:
            raise RunFailed("crashed", f"Its exit code was {state['ExitCode']}.")

    def read_folder(self, path: str) -> Stream:
        """As a tar, which the engine makes: no path of the container's is opened on this host."""
        try:
            pieces, _ = self.engine.api.get_archive(self.id, path)
        except NotFound:
            raise RunFailed("no_output", f"{path} was removed.") from None
        return stream_of(iter(pieces))

    def _read_log(self, pieces: Iterator[bytes]) -> None:
        with suppress(OSError):
            for piece in pieces:
                self._printed += len(piece)
                self._log = (self._log + piece)[-KEPT_LOG_BYTES:]

    def _watch(self, reader: threading.Thread, tick: Callable[[], None]) -> dict[str, Any]:
        started = time.monotonic()
        disk_due = started + DISK_SECONDS
        while (state := self.engine.api.inspect_container(self.id)["State"])["Running"]:
            tick()
            self.usage.seconds = time.monotonic() - started
            self._check_time_and_log()
            self._sample()
            if (before := time.monotonic()) > disk_due:
                self._check_disk()
                # The engine walks the layer, which takes long where it has many files.
                disk_due = time.monotonic() + max(DISK_SECONDS, time.monotonic() - before)
            if reader.is_alive():
                reader.join(SAMPLE_SECONDS)  # the log ends when the container does
            else:
                time.sleep(SAMPLE_SECONDS / 4)
        return dict(state)

    def _check_time_and_log(self) -> None:
        if self.usage.seconds > self.max_seconds:
            raise RunFailed("time", f"The limit is {self.max_seconds:g} s.")
        if self._printed > self.limits.log_size:
            raise RunFailed("log", f"The limit is {self.limits.log_size:,} bytes.")

    def _check_disk(self) -> None:
        (listed,) = self.engine.api.containers(all=True, size=True, filters={"id": self.id})
        if listed.get("SizeRw", 0) >= self.max_written:
            raise RunFailed("disk", f"The limit is {self.limits.other_files:,} bytes.")
        self.engine.require_room(self.workspace)

    def _sample(self) -> None:
        try:
            stats: Any = self.engine.api.stats(self.id, stream=False, one_shot=True)
        except (APIError, JSONDecodeError):  # it has just ended
            return
        memory, usage = stats["memory_stats"], self.usage
        cached = memory.get("stats", {})
        in_use = memory.get("usage", 0) - cached.get(
            "total_inactive_file", cached.get("inactive_file", 0)
        )
        usage.peak_memory = max(usage.peak_memory, in_use)
        cpu_seconds = stats["cpu_stats"]["cpu_usage"]["total_usage"] / 1e9
        usage.cpu_seconds = max(usage.cpu_seconds, cpu_seconds)
        if stats["pids_stats"].get("current", 0) > self.limits.processes:
            raise RunFailed("processes", f"The limit is {self.limits.processes}.")


def _max_written(limits: RunLimits, cases: int) -> int:
    """The output lies in the writable layer, so that one measure covers all that is written."""
    return limits.other_files + cases * limits.case_output


@contextmanager
def _failing_to_start() -> Iterator[None]:
    try:
        yield
    except APIError as error:
        reason = str(error.explanation)[:1000]
        if FAULTS_OF_AN_IMAGE.search(reason):
            raise RunFailed("not_started", reason) from error
        raise EngineUnavailable(f"The engine cannot start a container: {reason}") from error


def host_config(
    engine: Engine, limits: RunLimits, cases: int, mounts: Mapping[str, Path]
) -> dict[str, Any]:
    largest_file = _max_written(limits, cases)
    return engine.api.create_host_config(
        network_mode="none",
        cap_drop=["ALL"],
        security_opt=["no-new-privileges"],
        binds=[f"{source}:{target}:ro,z" for target, source in mounts.items()],
        mem_limit=int(limits.memory),
        memswap_limit=int(limits.memory),
        shm_size=int(limits.memory),  # for PyTorch's loaders; what is used counts as memory
        nano_cpus=int(min(limits.cores, engine.info["NCPU"]) * 1e9),
        # Above the limit, so that a container that passes it is seen, and not only hindered.
        pids_limit=2 * limits.processes,
        ulimits=[
            Ulimit(name="fsize", soft=largest_file, hard=largest_file),
            Ulimit(name="core", soft=0, hard=0),
            # Podman would fill these two in, with more than some machines allow.
            Ulimit(name="nofile", soft=MAX_OPEN_FILES, hard=MAX_OPEN_FILES),
            Ulimit(name="nproc", soft=MAX_USER_THREADS, hard=MAX_USER_THREADS),
        ],
        log_config=LogConfig(type="none"),
        device_requests=[engine.gpu_request(limits.gpus)] if limits.gpus else None,
        runtime=engine.runtime,
    )


@contextmanager
def sandbox(
    engine: Engine,
    workspace: Path,
    image: str,
    command: Sequence[str],
    mounts: Mapping[str, Path],
    limits: RunLimits,
    cases: int,
) -> Iterator[Sandbox]:
    """A container that has not started. It inherits the workspace's label from its image."""
    config = host_config(engine, limits, cases, mounts)
    # NVIDIA's runtime would otherwise hand over the GPUs that the image asks for.
    environment = {} if limits.gpus else {"NVIDIA_VISIBLE_DEVICES": "void"}

    def create(extras: Mapping[str, str]) -> str:
        created = engine.api.create_container(
            image,
            list(command) or None,
            host_config=config | dict(extras),
            environment=environment,
            use_config_proxy=False,
        )
        return str(created["Id"])

    container = None
    # Docker's user namespace is its daemon's setting. Podman makes one if it has spare ids.
    if engine.is_podman:
        with suppress(APIError):
            container = create(OWN_USER_NAMESPACE)
    with _failing_to_start():
        container = container or create({})
    try:
        yield Sandbox(engine, workspace, container, limits, cases)
    finally:
        engine.remove_container(container)
