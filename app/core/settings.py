"""Settings shared by the whole server, read from SEGBOARD_* environment variables."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import AfterValidator, ByteSize, Field, PositiveInt, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from segboard.io.limits import Limits
from segboard.problems import Problem, Refused

T = TypeVar("T")

_cache_clearers: list[Callable[[], None]] = []


def cached(build: Callable[[], T]) -> Callable[[], T]:
    """Build something that depends on the settings once in each process."""
    remembered = functools.cache(build)
    _cache_clearers.append(remembered.cache_clear)
    return remembered


def forget_cached() -> None:
    """Make everything `cached` follow the environment as it is now."""
    for clear in _cache_clearers:
        clear()


class EnvironmentSettings(BaseSettings):
    """Read from SEGBOARD_* variables. A bad one is named but not quoted: it may hold a password."""

    model_config = SettingsConfigDict(
        env_prefix="SEGBOARD_", env_nested_delimiter="__", env_ignore_empty=True
    )

    def __init__(self) -> None:
        try:
            super().__init__()
        except ValidationError as error:
            raise Refused(
                Problem(_variable(fault["loc"]), "bad_setting", fault["msg"])
                for fault in error.errors()
                if fault["type"] != "default_factory_not_called"
            ) from None


def _variable(path: tuple[int | str, ...]) -> str:
    return f"SEGBOARD_{'__'.join(map(str, path)).upper()}" if path else ""


class Settings(EnvironmentSettings):
    data_dir: Path = Path("segboard-data")
    database_url: str = Field(
        default_factory=lambda given: f"sqlite:///{given['data_dir'].resolve() / 'segboard.db'}"
    )
    public_url: Annotated[str, AfterValidator(lambda url: url.rstrip("/"))] = ""
    install_source: str = ""
    max_upload_bytes: ByteSize = ByteSize(64 * 2**30)
    rejections_per_hour: PositiveInt = 20
    limits: Limits = Limits()


@cached
def settings() -> Settings:
    return Settings()
