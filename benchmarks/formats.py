"""Each accepted format of one BraTS case, on one core: python -m benchmarks.formats"""

import gzip
import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import inflate64
import nibabel as nib
import numpy as np
import SimpleITK

import segboard
from benchmarks.datasets import real_pairs
from benchmarks.harness import ms, print_table, side_by_side, times, use_one_core
from tests.hostile import zipped
from tests.inputs import writers

Decoder = Callable[[Path], object]


def with_nibabel(path: Path) -> object:
    return np.asanyarray(nib.load(path, mmap=False).dataobj)


def with_itk(path: Path) -> object:
    return SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(path))


def with_numpy(path: Path) -> object:
    return [*np.load(path).values()] if path.suffix == ".npz" else np.load(path)


def with_zipfile(path: Path) -> object:
    with zipfile.ZipFile(path) as archive:
        return archive.read(archive.namelist()[0])


def with_tarfile(path: Path) -> object:
    with tarfile.open(path) as archive:
        return archive.extractfile(archive.next()).read()


def with_inflate64(path: Path) -> object:
    return inflate64.Inflater().inflate(path.read_bytes()[30 + len("Brain_001.nii") :])


def forms(source: Path, folder: Path) -> Iterator[tuple[str, Path, Decoder, dict[str, str]]]:
    """Each form's name, its file, the usual library's way to decode it, and its declarations."""
    image, packed = nib.load(source), source.read_bytes()
    mask, affine, nifti = np.asanyarray(image.dataobj), image.affine, gzip.decompress(packed)

    def write(name: str, content: bytes) -> Path:
        (folder / name).write_bytes(content)
        return folder / name

    def save(name: str, array: np.ndarray, to_space: np.ndarray = affine) -> Path:
        nib.save(nib.Nifti1Image(array, to_space), folder / name)
        return folder / name

    def npz(name: str, **arrays: np.ndarray) -> Path:
        np.savez_compressed(folder / name, **arrays)
        return folder / name

    canonical = nib.as_closest_canonical(image)
    yield "`.nii`", write("a.nii", nifti), with_nibabel, {}
    yield "`.hdr` with `.img`", save("pair.hdr", mask), with_nibabel, {}
    yield "`.nii.gz` of float32 labels", save("f4.nii.gz", np.float32(mask)), with_nibabel, {}
    yield "`.nii.gz` of float64 labels", save("f8.nii.gz", np.float64(mask)), with_nibabel, {}
    flipped = save("ras.nii.gz", np.asanyarray(canonical.dataobj), canonical.affine)
    yield "`.nii.gz` with flipped axes", flipped, with_nibabel, {}
    for suffix in ("nrrd", "mha"):
        for kind, compress in (("raw", False), ("compressed", True)):
            path = writers.write_itk(folder / f"{kind}.{suffix}", mask, affine, compress)
            yield f"`.{suffix}`, {kind}", path, with_itk, {}
    layers, segments = np.uint8(writers.regions(mask)), [("WT", 0, 1), ("TC", 1, 1), ("ET", 2, 1)]
    slicer = writers.write_slicer(folder / "a.seg.nrrd", layers, affine, segments)
    yield "`.seg.nrrd`, three layers", slicer, with_itk, {}
    yield "`.npy`", write("a.npy", writers.npy(mask.copy("C"))), with_numpy, {}
    yield "`.npz`", npz("a.npz", mask=mask.copy("C")), with_numpy, {}
    regions = save("regions.nii.gz", layers)
    yield "`.nii.gz` of region channels", regions, with_nibabel, {"channels": "WT,TC,ET"}
    softmax = writers.one_hot(mask) * np.float32(0.96) + np.float32(0.01)
    yield "`.nii.gz` of a softmax", save("soft.nii.gz", softmax), with_nibabel, {}
    for name, dtype in (("float32", "f4"), ("float16", "f2")):
        path = npz(f"{name}.npz", probabilities=softmax.T.astype(dtype, order="C"))
        yield f"nnU-Net's `.npz`, {name}", path, with_numpy, {"layout": "ckji"}
    yield "zip of `.nii.gz`", write("a.zip", zipped({source.name: packed})), with_zipfile, {}
    deflated = zipped({"Brain_001.nii": nifti}, zipfile.ZIP_DEFLATED)
    yield "zip of `.nii`", write("b.zip", deflated), with_zipfile, {}
    explorer = write("c.zip", writers.deflate64_zip("Brain_001.nii", nifti))
    yield "Deflate64 zip of `.nii`", explorer, with_inflate64, {}
    yield (
        "tar of `.nii.gz`",
        write("a.tar", writers.tarred({source.name: packed})),
        with_tarfile,
        {},
    )
    tar_gz = write("a.tgz", writers.tarred({"Brain_001.nii": nifti}, "w:gz"))
    yield "tar.gz of `.nii`", tar_gz, with_tarfile, {}


def rows(folder: Path) -> Iterator[list[str]]:
    reference, source = real_pairs("BraTS")[0]

    def score(path: Path, **declared: str) -> object:
        return segboard.score(reference, path, "brats2020", jobs=1, **declared).cases

    for name, path, decode, declared in forms(source, folder):
        assert score(path, **declared) == score(source), name
        contenders = {
            "decode": partial(decode, path),
            "clean": partial(score, source),
            "ours": partial(score, path, **declared),
        }
        seconds = side_by_side(contenders, rounds=5)
        allowed = 2 * seconds["decode"] + seconds["clean"]
        yield [name, *map(ms, seconds.values()), times(seconds["ours"] / allowed)]


def main() -> None:
    use_one_core()
    header = ["ms, `brats2020`", "decoding", "scoring the `.nii.gz`", "scoring this form"]
    with tempfile.TemporaryDirectory() as folder:
        print_table([*header, "÷ (2 × decoding + `.nii.gz`)"], rows(Path(folder)))


if __name__ == "__main__":
    main()
