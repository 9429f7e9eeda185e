"""Seeded damage to every kind of input: each ends in a score or in listed problems.

SEGBOARD_FUZZ_ROUNDS asks for a longer run.
"""

import gzip
import io
import json
import os
import random
import re
import zipfile
from dataclasses import asdict

import nibabel as nib
import nrrd
import numpy as np
import pytest
from PIL import Image

import segboard
from segboard.protocols import parse_protocol, preset_names, preset_text
from tests import plain
from tests.hostile import zipped
from tests.inputs import dicom, writers

ROUNDS = int(os.environ.get("SEGBOARD_FUZZ_ROUNDS", 150))
EXTREMES = [b"\0", b"\xff", b"\x7f", b"\x80", b"\xff\xff\xff\x7f", b"\0\0\xc0\x7f", b"\0\0\x80\x7f"]
WORDS = [
    b"0",
    b"-1",
    b"99999999999999999999",
    b"1e400",
    b"nan",
    b"[]",
    b"{}",
    b'""',
    b"true",
    b"(",
    b"1",
]

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def mutated(rng, content):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 5])):
        # Headers and indexes lie at the two ends.
        reach = min(len(content), rng.choice([128, 400, len(content)]))
        at = rng.randrange(reach) if reach else 0
        at = len(content) - at if rng.random() < 0.25 else at
        words = list(re.finditer(rb'"[^"\n]*"|[\w.]+', content[:1500]))
        action = rng.randrange(6)
        if action == 0:
            del content[at : at + rng.choice([1, 8, 10**6])]
        elif action == 1 and words:
            word = rng.choice(words)
            content[word.start() : word.end()] = rng.choice([*WORDS, rng.choice(words)[0]])
        else:
            patch = rng.choice([*EXTREMES, rng.randbytes(1), rng.randbytes(4)])
            content[at : at + len(patch)] = patch
    return bytes(content)


def ends_well(work):
    """Whether it was scored; anything but a score or a refusal is raised."""
    try:
        json.dumps(work(), allow_nan=False)
    except segboard.Refused as refusal:
        assert refusal.problems  # noqa: PT017
        json.dumps([asdict(problem) for problem in refusal.problems], ensure_ascii=False).encode()
        return False
    return True


def npz(b):
    np.savez_compressed(buffer := io.BytesIO(), b.mask)
    return buffer.getvalue()


def itk(suffix, compress):
    return lambda b: writers.write_itk(
        b.folder / f"a.{suffix}", b.mask, b.affine, compress
    ).read_bytes()


def slicer(b):
    layers, segments = np.uint8(writers.regions(b.mask)), [("WT", 0, 1), ("TC", 1, 1), ("ET", 2, 1)]
    return writers.write_slicer(b.folder / "a.nrrd", layers, b.affine, segments).read_bytes()


def pynrrd_file(b, encoding):
    nrrd.write(buffer := io.BytesIO(), b.mask, {"encoding": encoding})
    return re.sub(rb"# on .*\n", b"", buffer.getvalue(), count=1)  # the time, which would vary


def segments(b):
    return {name: b.mask == label for name, label in (("NCR", 1), ("ED", 2), ("ET", 4))}


SEEDS = {
    "a.nii": lambda b: b.nifti(),
    "two.nii": lambda b: nib.Nifti2Image(writers.one_hot(b.mask), b.affine).to_bytes(),
    "a.nii.gz": lambda b: gzip.compress(b.nifti(), mtime=0),
    "a.npy": lambda b: writers.npy(b.mask),
    "a.npz": npz,
    "a.nrrd": itk("nrrd", True),
    "a.seg.nrrd": slicer,
    "a.mha": itk("mha", True),
    "raw.mha": itk("mha", False),
    "a.mgz": lambda b: gzip.compress(nib.MGHImage(b.mask, b.affine).to_bytes(), mtime=0),
    "a.mgh": lambda b: nib.MGHImage(b.mask, b.affine).to_bytes(),
    "a.mhd": itk("mhd", True),
    "a.nhdr": itk("nhdr", True),
    "text.nrrd": lambda b: pynrrd_file(b, "ascii"),
    "bz2.nrrd": lambda b: pynrrd_file(b, "bzip2"),
    "a.tif": itk("tif", True),
    "seg.dcm": lambda b: dicom.seg(segments(b), b.affine),
    "rt.dcm": lambda b: dicom.rtstruct(segments(b), b.affine),
    "a.tbz": lambda b: writers.tarred({"Brain_001.nii": b.nifti()}, "w:bz2"),
    "a.txz": lambda b: writers.tarred({"Brain_001.nii": b.nifti()}, "w:xz"),
    "a.zip": lambda b: zipped({"d/Brain_001.nii": b.nifti(), "x": b""}, zipfile.ZIP_DEFLATED),
    "64.zip": lambda b: writers.deflate64_zip({"Brain_001.nii": b.nifti()}),
    "a.tar": lambda b: writers.tarred({"é/Brain_001.nii": b.nifti(), "x": "y"}),
    "a.tgz": lambda b: gzip.compress(writers.tarred({"é/Brain_001.nii": b.nifti()}), mtime=0),
}
HAS_CHECKSUM = ("a.nii.gz", "a.npz", "a.zip", "64.zip", "a.tgz", "a.mgz", "a.tbz", "a.txz")


@pytest.mark.usefixtures("each_inflater")
@pytest.mark.parametrize("name", SEEDS)
def test_predictions(brain, name):
    rng, whole = random.Random(name), SEEDS[name](brain)
    protocol = "brats2020" if name == "a.seg.nrrd" else "iac-brats"

    def score(content):
        return brain.score(brain.write(name, content), protocol, jobs=1).cases

    clean, refusals = score(whole), 0
    for _ in range(ROUNDS):
        content = mutated(rng, whole)
        if not ends_well(lambda content=content: score(content)):
            refusals += 1
        elif name in HAS_CHECKSUM:
            assert score(content) == clean
    assert refusals > ROUNDS / 10


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB"])
@pytest.mark.parametrize("ending", ["png", "bmp", "tif"])
def test_pictures(tmp_path, ending, mode):
    rng, reference, given = (
        random.Random(ending + mode),
        tmp_path / f"a.{ending}",
        tmp_path / "b.png",
    )
    mask = plain.boxes(np.random.default_rng(0), (9, 12, 2), [255])[:, :, 0]
    Image.fromarray(mask).convert(mode).save(reference)
    protocol = parse_protocol('name = "a"\nlabels.a = 1\npixels.a = [129, 255]\nmetrics.dice = {}')

    def score():
        given.write_bytes(mutated(rng, reference.read_bytes()))
        return segboard.score(reference, given, protocol).cases

    assert {ends_well(score) for _ in range(ROUNDS // 2)} >= {False}


def test_references(brain):
    rng, whole, prediction = random.Random(0), brain.nifti(), brain.save()

    def score():
        reference = brain.write("reference.nii", mutated(rng, whole))
        return segboard.score(reference, prediction, "brats2020", crop=9).cases

    assert {ends_well(score) for _ in range(2 * ROUNDS)} == {True, False}


def test_protocols():
    rng, texts = random.Random(0), [preset_text(name).encode() for name in preset_names()]
    masks = [plain.boxes(np.random.default_rng(seed), (9, 8, 7), [1, 2]) for seed in (0, 1)]

    def score():
        return segboard.score_arrays(*masks, parse_protocol(mutated(rng, rng.choice(texts))))

    assert {ends_well(score) for _ in range(6 * ROUNDS)} == {True, False}
