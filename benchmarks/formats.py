"""Each format through each interface, on one core: python -m benchmarks.formats [--one-case]"""

import re
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import nibabel as nib

import segboard
from benchmarks.datasets import built, large_set, real_pairs, remade, three_sizes
from benchmarks.forms import FORMS, Form, Image
from benchmarks.harness import (
    by_size,
    inflating_seconds,
    ms,
    print_table,
    side_by_side,
    times,
    use_one_core,
)
from benchmarks.interfaces import INTERFACES, load_references, scoring_seconds, worst_growth
from benchmarks.servers import wait_until_idle
from segboard.io.names import stem
from tests.processes import Installation

PROTOCOL = "brats2020"
MAX_CASES = 200
# One form for each reader and container. The others differ from these only within a case.
IN_SETS = (
    "`.nii`",
    "`.nrrd`, compressed",
    "`.mha`, compressed",
    "`.seg.nrrd`, three layers",
    "`.mgz`",
    "`.tif`, a stack",
    "DICOM-SEG",
    "RTSTRUCT",
    "`.nii.gz` of a softmax",
    "nnU-Net's `.npz`, float32",
    "zip of `.nii.gz`",
    "tar.gz of `.nii`",
)


def one_case_row(title: str, form: Form) -> list[str]:
    reference, source = real_pairs("BraTS")[0]

    def score(path: Path, **declared: str) -> object:
        return segboard.score(reference, path, PROTOCOL, jobs=1, **declared).cases

    with tempfile.TemporaryDirectory() as folder, tempfile.NamedTemporaryFile() as archive:
        form.write(Path(folder, stem(source.name)), nib.load(source))
        given = form.packed(Path(folder), Path(archive.name))
        path = min(given.iterdir()) if given.is_dir() else given
        assert score(path, **form.declared) == score(source), title
        contenders = {
            "decode": partial(form.decode, path),
            "clean": partial(score, source),
            "ours": partial(score, path, **form.declared),
        }
        seconds = side_by_side(contenders, rounds=5, clock=time.process_time)
    allowed = seconds["decode"] + seconds["clean"]
    return [title, *map(ms, seconds.values()), times(seconds["ours"] / allowed)]


def small_brains() -> Iterator[Path]:
    """References and predictions at 3 mm: whole ones would take 7 GB for each raw format."""

    def write(to: Path, image: Image) -> None:
        nib.save(image.slicer[::3, ::3, ::3], f"{to}.nii.gz")

    for side in large_set("BraTS", MAX_CASES, quick=True):
        yield remade(f"small-{MAX_CASES}-{side.name}", side, write)


def set_rows(site: Installation) -> Iterator[list[str]]:
    references, masks = small_brains()
    sizes = three_sizes(references, masks)
    slugs = [load_references(site, reference, PROTOCOL)[0] for reference, _ in sizes.values()]
    limit = inflating_seconds(path for side in sizes[MAX_CASES] for path in side.iterdir())
    server = site.serve()
    for title in IN_SETS:
        form = FORMS[title]
        name, seconds = f"small-{MAX_CASES}" + re.sub(r"\W+", "-", f" {title}"), defaultdict(list)
        written = three_sizes(references, remade(name, masks, form.write))
        wait_until_idle(server)
        for slug, (count, (reference, folder)) in zip(slugs, written.items(), strict=True):
            kept = built(
                f"{name}-{count}", lambda to, f=folder, form=form: form.packed(f, to / "a")
            )
            given = kept / "a" if form.pack else folder
            timed = scoring_seconds(site, slug, PROTOCOL, reference, given, 0.2, **form.declared)
            for interface, taken in timed.items():
                seconds[interface].append(taken)
        ratio = times(seconds["library"][-1] / limit)
        yield [title, *map(by_size, seconds.values()), ratio, worst_growth(seconds.values())]


def main() -> None:
    use_one_core()
    header = [
        f"one case, CPU ms, `{PROTOCOL}`",
        "decoding",
        "scoring the `.nii.gz`",
        "scoring this form",
    ]
    rows = (one_case_row(*named) for named in FORMS.items())
    print_table([*header, "÷ (decoding + `.nii.gz`)"], rows)
    if "--one-case" in sys.argv:
        return
    title = f"1 / {MAX_CASES // 10} / {MAX_CASES} cases at 3 mm, ms"
    with tempfile.TemporaryDirectory() as folder, Installation(Path(folder)) as site:
        header = [title, *INTERFACES, "library ÷ inflating the `.nii.gz`", "worst growth"]
        print_table(header, set_rows(site))


if __name__ == "__main__":
    main()
