import os

from pydantic import ByteSize, Field, PositiveFloat, PositiveInt

from app.core.settings import EnvironmentSettings, cached


def _default_processes() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, 8)


class JobSettings(EnvironmentSettings):
    broker_url: str = Field("memory://", pattern=r"^(memory|rediss?)://")
    worker_processes: PositiveInt = Field(default_factory=_default_processes)
    lease_seconds: PositiveFloat = 20
    max_attempts: PositiveInt = 5
    shutdown_seconds: PositiveFloat = 5
    case_seconds: PositiveFloat = 120
    process_memory: ByteSize = ByteSize(4 * 2**30)
    reference_memory_cache: ByteSize = ByteSize(64 * 2**20)
    reference_disk_cache: ByteSize = ByteSize(10 * 2**30)
    # The scans reach a container as a mounted folder, so the engine is on this machine.
    container_engine: str | None = Field(None, pattern=r"^unix://")
    container_runtime: str | None = None

    @property
    def is_embedded(self) -> bool:
        """Whether the server runs its own worker, because no other can hear its broker."""
        return self.broker_url.startswith("memory://")


@cached
def job_settings() -> JobSettings:
    return JobSettings()
