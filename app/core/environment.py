from pydantic import ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from segboard.problems import Problem, Refused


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
