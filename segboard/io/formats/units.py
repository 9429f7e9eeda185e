"""The units of length that headers state. The engine works in millimetres."""

from segboard.problems import Refused

MM_PER_UNIT = {
    name: mm
    for mm, names in {
        1.0: ("", "?", "unknown", "mm", "millimeter", "millimetre", "pixel", "voxel"),
        1000.0: ("m", "meter", "metre"),
        10.0: ("cm", "centimeter", "centimetre"),
        1e-3: ("um", "μm", "micron", "micrometer", "micrometre"),
        1e-6: ("nm", "nanometer", "nanometre"),
    }.items()
    for name in names
}


def millimetres(unit: str) -> float:
    name = unit.casefold()
    if (mm := MM_PER_UNIT.get(name if len(name) < 4 else name.removesuffix("s"))) is None:
        message = f"gives its lengths in the unknown unit {unit[:40]!a}. Save it in mm."
        raise Refused.because("bad_header", message)
    return mm


def unit_notes(*units: str) -> list[str]:
    others = sorted({unit for unit in units if millimetres(unit) != 1})
    return [f"the header's unit of length, {unit}, was converted to mm" for unit in others]
