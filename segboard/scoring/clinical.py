"""ACDC's clinical indices, and how well predicted ones agree with the reference's."""

import re
import statistics
from collections.abc import Mapping
from typing import Any

from segboard.protocols.model import Clinical, Protocol

# A frame's volumes in mL: {region: (reference, predicted)}
Volumes = Mapping[str, tuple[float, float]]

UNITS = {
    "lv_end_diastolic_volume": "mL",
    "lv_end_systolic_volume": "mL",
    "lv_ejection_fraction": "%",
    "rv_end_diastolic_volume": "mL",
    "rv_end_systolic_volume": "mL",
    "rv_ejection_fraction": "%",
    "myocardial_mass": "g",
}
# Limits of agreement lie this many standard deviations from the bias.
NORMAL_95 = 1.96


def clinical_indices(
    protocol: Protocol, volumes: Mapping[str, Volumes]
) -> dict[str, dict[str, Any]]:
    """Each index's unit, its [reference, predicted] value for each patient, and their agreement.

    A patient who does not have exactly two frames among the cases is left out.
    """
    assert protocol.clinical is not None
    frames: dict[str, list[Volumes]] = {}
    for case in sorted(volumes, key=_frame_order):
        frames.setdefault(protocol.patient_of(case), []).append(volumes[case])
    patients = {
        patient: [_indices(protocol.clinical, both[0], both[1], side) for side in (0, 1)]
        for patient, both in sorted(frames.items())
        if len(both) == 2
    }
    result = {}
    for index, unit in UNITS.items():
        values = {patient: [side[index] for side in sides] for patient, sides in patients.items()}
        pairs = [(a, b) for a, b in values.values() if a is not None and b is not None]
        result[index] = {"unit": unit, "patients": values, **_agreement(pairs)}
    return result


def _frame_order(case: str) -> tuple[int, str]:
    """By the last number, so frame 9 is before frame 10; then by name, so ED is before ES."""
    numbers = re.findall(r"\d+", case)
    return int(numbers[-1]) if numbers else 0, case.lower()


def _indices(
    heart: Clinical, diastole: Volumes, systole: Volumes, side: int
) -> dict[str, float | None]:
    indices: dict[str, float | None] = {
        "myocardial_mass": diastole[heart.myocardium][side] * heart.myocardial_density
    }
    for name, region in (("lv", heart.left_ventricle), ("rv", heart.right_ventricle)):
        full, emptied = diastole[region][side], systole[region][side]
        indices[f"{name}_end_diastolic_volume"] = full
        indices[f"{name}_end_systolic_volume"] = emptied
        indices[f"{name}_ejection_fraction"] = 100 * (full - emptied) / full if full else None
    return indices


def _agreement(pairs: list[tuple[float, float]]) -> dict[str, Any]:
    references, predictions = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    errors = [predicted - reference for reference, predicted in pairs]
    bias = statistics.fmean(errors) if errors else None
    limits = None
    if bias is not None and len(errors) > 1:
        half_width = NORMAL_95 * statistics.stdev(errors)
        limits = [bias - half_width, bias + half_width]
    both_vary = len(set(references)) > 1 and len(set(predictions)) > 1
    correlation = statistics.correlation(references, predictions) if both_vary else None
    return {"correlation": correlation, "bias": bias, "limits_of_agreement": limits}
