"""Where a phase's containers find their scans and leave their predictions, as teams may know it."""

from collections.abc import Mapping

from pydantic import BaseModel
from sqlalchemy.orm import Session

from app.challenges.containers import interface_of, tryout_cases
from app.challenges.models import Phase
from app.containers.models import HiddenScans
from app.containers.scans import loaded_scans, why_not_ready
from segboard.containers.interface import Interface
from segboard.io import names


class Layout(BaseModel):
    """In a path, `{id}` is a case's id and `*` is any name."""

    interface: Interface
    """With the phase's limits."""
    scans: dict[str, str]
    """Each modality's path in the input folder."""
    prediction: str
    """A path in the output folder that is taken as a case's prediction."""
    tryout_cases: list[str]
    not_ready: str | None
    """Why the phase cannot run a container now."""


def layout_of(db: Session, phase: Phase, names_cases: bool = False) -> Layout:
    interface, scans = interface_of(phase), loaded_scans(db, phase.id)
    return Layout(
        interface=interface,
        scans=_scan_paths(interface, scans) if scans else {},
        prediction=_prediction_path(interface),
        tryout_cases=tryout_cases(phase),
        not_ready=why_not_ready(db, phase, names_cases),
    )


def _scan_paths(interface: Interface, scans: HiddenScans) -> dict[str, str]:
    paths = {}
    for index, modality in enumerate(scans.modalities):
        own = {case: files[index][0]["name"] for case, files in scans.files.items()}
        paths[modality] = interface.scan_path("{id}", index, modality, _pattern(own), unique="*")
    return paths


def _pattern(files: Mapping[str, str]) -> str:
    """Only what all cases' files have in common, since a name may tell of its case."""
    first, *others = {name.replace(case, "{id}") for case, name in files.items()}
    if "{id}" in first and not others:
        return first
    if len(files) == 1:
        return f"*{names.suffix(first)}"
    endings = (first[start:] for start in range(len(first) + 1))
    return "*" + next(end for end in endings if all(n.endswith(end) for n in files.values()))


def _prediction_path(interface: Interface) -> str:
    path = interface.output_name + ".nii.gz" * interface.output_name.endswith("*")
    return path if interface.one_case_per_run else "{id}".join(path.rsplit("*", 1))
