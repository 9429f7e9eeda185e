"""An interface says where a container finds its scans and leaves its predictions. It is data."""

import re
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Self

import tomli_w
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from segboard.containers.limits import RunLimits
from segboard.problems import Problem, Refused
from segboard.protocols import parse_toml
from segboard.protocols.mistakes import toml_reason

BUILT_IN = Path(__file__).parent / "interfaces"
_PART = r"[\w-][\w.-]*"
_NAME_PART = r"([\w-]|\{(id|index|socket|uuid)\})([\w.-]|\{(id|index|socket|uuid)\})*"

_FOLDER = rf"^(/{_PART})+$"
_SCAN_NAME = rf"^({_NAME_PART}/)*{_NAME_PART}\.(mha|nii\.gz)$"
_SOCKET = rf"^{_PART}$"
_PATTERN_RULES = {
    _FOLDER: "must be a plain path from the root, such as /input/images",
    _SCAN_NAME: "must be a plain name that ends in .mha or .nii.gz, such as {id}.nii.gz",
    _SOCKET: "must be one plain name, such as ct-image",
}
Folder = Annotated[str, Field(pattern=_FOLDER)]
ScanName = Annotated[str, Field(pattern=_SCAN_NAME)]
Socket = Annotated[str, Field(pattern=_SOCKET)]


class Interface(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    name: str
    one_case_per_run: bool = False
    command: tuple[str, ...] = ()  # in place of the image's own
    input_folder: Folder
    scan_name: ScanName | None = None  # without it, scans keep the organizer's names and formats
    sockets: dict[str, Socket] = {}
    inputs_json: bool = False
    weights_folder: Folder | None = None
    output_folder: Folder
    output_name: str = "*"  # a shell pattern, in which {id} is the case
    # Each modality with the endings of its files, in the order of {index}. Else they are found.
    modalities: dict[str, tuple[str, ...]] = {}
    limits: RunLimits = RunLimits()

    @model_validator(mode="after")
    def _check(self) -> Self:
        folders = [self.input_folder, self.output_folder, self.weights_folder]
        paths = [PurePosixPath(folder) for folder in folders if folder]
        if sum(a.is_relative_to(b) for a in paths for b in paths) > len(paths):
            raise ValueError("none of its folders may lie inside another")
        if not self.one_case_per_run and (self.inputs_json or "{id}" in self.output_name):
            raise ValueError("inputs_json, and {id} in output_name, need one_case_per_run")
        return self

    def batches(self, cases: Sequence[str]) -> list[list[str]]:
        """The cases of each run."""
        if self.one_case_per_run or not cases:
            return [[case] for case in cases]
        return [list(cases)]

    def to_toml(self) -> str:
        document = self.model_dump(mode="json", exclude_defaults=True)
        return tomli_w.dumps(document | {"limits": self.limits.as_written()})

    def socket(self, modality: str) -> str:
        return self.sockets.get(modality) or re.sub(r"[^a-z0-9]+", "-", modality.lower())

    def scan_path(
        self, case: str, index: int, modality: str, original: str, unique: str = ""
    ) -> str:
        """Within the input folder. `index` counts the case's modalities from 0.

        `unique` stands for the uuid, which is otherwise a new one.
        """
        if self.scan_name is None:
            return original
        return self.scan_name.format(
            id=case, index=f"{index:04}", socket=self.socket(modality), uuid=unique or uuid.uuid4()
        )


def interface_names() -> list[str]:
    return sorted(path.stem for path in BUILT_IN.glob("*.toml"))


def _reason(fault: Mapping[str, Any]) -> str:
    return _PATTERN_RULES.get(fault.get("ctx", {}).get("pattern")) or toml_reason(fault)


def parse_interface(source: bytes | str, file: str = "") -> Interface:
    try:
        return Interface.model_validate(parse_toml(source, file))
    except ValidationError as error:
        raise Refused(
            Problem(file, "bad_interface", ": ".join([*map(str, fault["loc"]), _reason(fault)]))
            for fault in error.errors()
        ) from None


def load_interface(name_or_path: str | Path) -> Interface:
    """One of the built-in interfaces by its name, or a TOML file by its path."""
    is_built_in = name_or_path in interface_names()
    path = BUILT_IN / f"{name_or_path}.toml" if is_built_in else Path(name_or_path)
    if not path.is_file():
        message = f"is not a file, nor one of the interfaces {', '.join(interface_names())}."
        raise Refused.because("unknown_interface", message, str(path))
    return parse_interface(path.read_bytes(), str(path))
