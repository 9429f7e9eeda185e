"""A real mask, saved in each accepted form, scores exactly as the clean file does."""

import gzip
import io
import struct
import tarfile
import zipfile

import nibabel as nib
import numpy as np
import pytest
import SimpleITK

from tests import plain
from tests.hostile import zipped
from tests.inputs import writers
from tests.inputs.writers import one_hot, regions, write_itk, write_slicer

FORMS = {}
NAME = "Brain_001"


def form(name, note=None, **options):
    """Register a function that saves a `Brain`'s mask, and may return the path to score."""

    def register(write):
        FORMS[name] = (write, note, options)
        return write

    return register


def archive(name, pack):
    form(name)(lambda b: b.write("upload.bin", pack(b.nifti())))


def nifti(b, image, name=f"{NAME}.nii.gz"):
    image.to_filename(b.folder / name)


LITTER = {
    f"__MACOSX/run/._{NAME}.nii.gz": b"\0\5\x16\7",
    f"run/._{NAME}.nii.gz": b"\0\5\x16\7",
    "run/.DS_Store": b"x",
    "run/Thumbs.db": b"x",
    "run/README.md": b"x",
    "run/plans.json": b"{}",
    f"run/{NAME}.pkl": b"no pickle",
}

archive("zip, stored", lambda n: zipped({f"{NAME}.nii.gz": gzip.compress(n)}))
archive("zip, deflated", lambda n: zipped({f"{NAME}.nii": n}, zipfile.ZIP_DEFLATED))
archive("zip, Deflate64", lambda n: writers.deflate64_zip({f"{NAME}.nii": n}))
archive("zip, backslashes", lambda n: zipped({"a\\": b"", f"a\\{NAME}\\seg.nii": n}))
archive("zip, litter", lambda n: zipped({f"deep/er/run/{NAME}.nii": n} | LITTER))
archive("zip, names that climb", lambda n: zipped({f"../../{NAME}.nii": n}))
archive("tar", lambda n: writers.tarred({f"./{NAME}.nii": n} | LITTER))
archive("tar.gz", lambda n: writers.tarred(LITTER | {f"é{'x' * 150}/{NAME}.nii": n}, "w:gz"))
archive(
    "GNU tar", lambda n: writers.tarred({f"{'x' * 150}/{NAME}.nii": n}, format=tarfile.GNU_FORMAT)
)
form("one file", "only case")(lambda b: b.save(name="whatever.nii.gz"))
form("gzip named .nii")(lambda b: b.write(f"{NAME}.nii", gzip.compress(b.nifti())))
form("plain named .nii.gz")(lambda b: b.write(f"{NAME}.NII.GZ", b.nifti()))
form("NIfTI-2")(lambda b: nifti(b, nib.Nifti2Image(b.mask, b.affine)))
form("pair")(lambda b: nifti(b, nib.Nifti1Pair(b.mask, b.affine), f"{NAME}.img"))
form("Analyze", "no geometry")(
    lambda b: nifti(b, nib.AnalyzeImage(b.mask, b.affine), f"{NAME}.img")
)
form("trailing axes")(lambda b: b.save(b.mask[..., None, None]))
form("nearly whole", "rounded")(lambda b: b.save(np.float32(b.mask) - np.float32(1e-4)))
form("identity affine", "no geometry")(lambda b: b.save(affine=np.eye(4)))
form("no affine", "no geometry")(lambda b: nifti(b, nib.Nifti1Image(b.mask, None)))
form("other origin", "origin")(lambda b: b.save(affine=b.affine + np.eye(4, k=3) * 50))
form("slight skew")(lambda b: b.save(affine=b.affine + np.eye(4, k=1) * 1e-5))
form("ET as 3", "label map", label_map="3:4")(lambda b: b.save(np.minimum(b.mask, 3)))
form("swapped", "label map", label_map={1: 2, 2: 1})(
    lambda b: b.save(np.uint8([0, 2, 1, 0, 4])[b.mask])
)
form("npy", "no geometry")(lambda b: b.write(f"{NAME}.npy", writers.npy(b.mask.copy("C"))))
form("npy, Fortran", "no geometry")(lambda b: b.write(f"{NAME}.npy", writers.npy(b.mask.copy("F"))))
form("npy, batch of one", "no geometry")(
    lambda b: b.write(f"{NAME}.npy", writers.npy(b.mask[None]))
)
form("npz", "no geometry")(lambda b: np.savez_compressed(b.folder / NAME, b.mask))
form("npy, layout", "as declared", layout="k,-i,j")(
    lambda b: b.write(f"{NAME}.npy", writers.npy(b.mask[::-1].transpose(2, 0, 1).copy()))
)
form("softmax last")(lambda b: b.save(one_hot(b.mask) * 0.8 + 0.053))
form("softmax first")(lambda b: b.save(np.moveaxis(one_hot(b.mask, np.float64), 3, 0)))
form("one-hot integers", "one-hot")(lambda b: b.save(one_hot(b.mask, np.uint8)))
form("softmax, float16", "no geometry")(
    lambda b: b.write(f"{NAME}.npy", writers.npy(np.moveaxis(one_hot(b.mask, "f2"), 3, 0).copy()))
)
form("softmax, declared order", channels="ET,ED,NCR,background")(
    lambda b: b.save(one_hot(b.mask)[..., ::-1])
)
form("softmax, a model's own labels", "label map", label_map="1:4,2:1,3:2")(
    lambda b: b.save(one_hot(b.mask)[..., [0, 3, 1, 2]])
)
form("nnU-Net regions", "painted", channels="WT,TC,ET")(
    lambda b: b.save(regions(b.mask) * 0.6 + 0.2)
)
form("MONAI regions", "painted", channels="tc, wt, et")(
    lambda b: (
        b.save(
            np.uint8(regions(b.mask, ("TC", "WT", "ET"))), f"{NAME}/{NAME}_trans.nii.gz"
        ).parent.parent
    )
)
form("nnU-Net, declared", "as declared", layout="ckji")(
    lambda b: np.savez(b.folder / NAME, softmax=one_hot(b.mask, "f2").T.copy())
)

for dtype in ("i1", "u2", "i2", "i4", "u4", "i8", "u8", "f4", "f8"):
    form(f"nibabel {dtype}")(lambda b, dtype=dtype: b.save(b.mask.astype(dtype)))
    form(f"SimpleITK {dtype}")(
        lambda b, dtype=dtype: write_itk(
            b.folder / f"{NAME}.nii.gz", b.mask.astype(dtype), b.affine
        )
    )


def nrrd(name, array, note=None, **options):
    form(f"nrrd, {name}", note)(
        lambda b: b.write(f"{NAME}.nrrd", writers.nrrd(array(b.mask), b.affine, **options))
    )


nrrd("little-endian", lambda mask: mask.astype("<i2"))
nrrd("big-endian", lambda mask: mask.astype(">i2"))
nrrd("Windows line ends", np.uint8, newline="\r\n")
nrrd("one channel", lambda mask: np.uint8(mask[..., None]), channel_axis=0)
nrrd("channels first", lambda mask: one_hot(mask, np.uint8), "one-hot", channel_axis=0)
nrrd("channels last", lambda mask: one_hot(mask, np.uint8), "one-hot", channel_axis=3)

for suffix in ("nii", "hdr", "nrrd", "mha"):
    for compress in (False, True):
        form(f"SimpleITK {suffix}, compressed {compress}")(
            lambda b, s=suffix, c=compress: write_itk(b.folder / f"{NAME}.{s}", b.mask, b.affine, c)
        )
    form(f"SimpleITK {suffix}, vectors")(
        lambda b, s=suffix: write_itk(b.folder / f"{NAME}.{s}", one_hot(b.mask), b.affine)
    )
    form(f"SimpleITK {suffix}, turned", "were turned")(
        lambda b, s=suffix: write_itk(
            b.folder / f"{NAME}.{s}", *plain.turned(b.mask, b.affine, (2, 0, 1), (1, 0, 1))
        )
    )
form("nibabel, turned", "were turned")(
    lambda b: nifti(b, nib.as_closest_canonical(nib.Nifti1Image(b.mask, b.affine)))
)
form("SimpleITK, no geometry", "no geometry")(
    lambda b: SimpleITK.WriteImage(
        SimpleITK.GetImageFromArray(b.mask.T), b.folder / f"{NAME}.nii.gz"
    )
)


@form("zip64")
def _(b):
    path = b.folder / "upload.zip"
    with (
        zipfile.ZipFile(path, "w") as file,
        file.open(f"{NAME}.nii", "w", force_zip64=True) as member,
    ):
        member.write(b.nifti())
    return path


@form("npz in a deflated zip", "no geometry")
def _(b):
    np.savez(inner := io.BytesIO(), prediction=b.mask)
    return b.write("upload.zip", zipped({f"{NAME}.npz": inner.getvalue()}, zipfile.ZIP_DEFLATED))


@form("a stray volume", "matching no case")
def _(b):
    b.save()
    b.save(name="atlas.nii.gz")


@form("multi-member gzip")
def _(b):
    content = b.nifti()
    parts = (content[start : start + 70_001] for start in range(0, len(content), 70_001))
    b.write(f"{NAME}.nii.gz", b"".join(map(gzip.compress, parts)))


@form("big-endian")
def _(b):
    header = nib.Nifti1Header(endianness=">")
    nifti(b, nib.Nifti1Image(b.mask, b.affine, header, dtype=np.float32))
    assert nib.load(b.folder / f"{NAME}.nii.gz").get_data_dtype() == ">f4"


@form("header extension")
def _(b):
    image = nib.Nifti1Image(b.mask, b.affine)
    image.header.extensions.append(nib.nifti1.Nifti1Extension("comment", b"x" * 12_345))
    nifti(b, image)


@form("floats stored as scaled integers", "scl_slope")
def _(b):
    nifti(b, nib.Nifti1Image(np.float32(b.mask), b.affine, dtype=np.int16))


for slope in (0, np.nan):
    form(f"slope {slope}")(
        lambda b, slope=slope: b.write(
            f"{NAME}.nii", (n := b.nifti())[:112] + struct.pack("<ff", slope, 7) + n[120:]
        )
    )


@form("qform alone, in metres", "converted to mm")
def _(b):
    image = nib.Nifti1Image(b.mask, None)
    image.set_qform(np.diag([1e-3, 1e-3, 1e-3, 1]) @ b.affine, "scanner")
    image.header.set_xyzt_units("meter")
    nifti(b, image)


@form("Slicer, one layer", "by their names")
def _(b):
    drawn = np.uint8([0, 3, 1, 0, 2])[b.mask]
    segments = [("ED", 0, 1), ("ET", 0, 2), ("ncr", 0, 3)]
    write_slicer(b.folder / f"{NAME}.seg.nrrd", drawn, b.affine, segments)


@form("Slicer, overlapping layers", "by their names")
def _(b):
    layers = np.uint8(regions(b.mask, ("ET", "WT", "TC")))
    segments = [("ET", 0, 1), ("WT", 1, 1), ("TC", 2, 1)]
    write_slicer(b.folder / f"{NAME}.seg.nrrd", layers, b.affine, segments)


for name, flip in {"": (), ", flipped": (1, 3)}.items():

    @form(f"nnU-Net with its label file{name}", "agree with their label file")
    def _(b, flip=flip):
        b.save()
        b.write(f"{NAME}.pkl", b"no pickle")
        np.savez_compressed(b.folder / NAME, probabilities=np.flip(one_hot(b.mask).T, flip).copy())


@pytest.mark.parametrize("name", FORMS)
def test_scores_as_the_clean_file(real_brain, tmp_path, name):
    write, note, options = FORMS[name]
    clean = real_brain.score(
        plain.save(tmp_path / f"{NAME}.nii.gz", real_brain.mask, real_brain.affine)
    )
    assert 0.5 < clean.summary["dice"]["mean"] < 1
    result = real_brain.score(write(real_brain), **options)
    assert result.cases == clean.cases
    assert any(note in text for text in result.notes) if note else result.notes == []


def test_a_flipped_nnunet_array_has_its_soft_sums_turned_too(brain):
    softmax = plain.softmax_of(np.random.default_rng(0), brain.mask, [1, 2, 4])
    expected = brain.score(brain.save(softmax), "iac-brats", crop=11).summary
    brain.save(np.uint8([0, 1, 2, 4])[softmax.argmax(axis=-1)])
    np.savez(brain.folder / NAME, probabilities=softmax[::-1].T.copy())
    summary = brain.score(protocol="iac-brats", crop=11).summary
    assert plain.flat(summary) == pytest.approx(plain.flat(expected), rel=1e-12)


@pytest.mark.parametrize("shape", [(9, 7), (9, 7, 1), (1, 9, 7), (9, 1, 7), (1, 1, 1)])
def test_flat_cases(brain, shape):
    mask = np.full(shape, 2, np.uint8)
    mask.ravel()[1::3] = 4
    plain.save(brain.reference / f"{NAME}_seg.nii.gz", mask, brain.affine)
    sources = [
        brain.save(mask),
        brain.write(f"{NAME}.npy", writers.npy(np.atleast_1d(mask.squeeze()))),
        brain.save(one_hot(mask), f"{NAME}.nii"),
    ]
    for source in sources:
        summary = brain.score(source).summary
        assert (summary["dice"]["mean"], summary["hd95"]["mean"]) == (1, 0)


def test_the_window_alone_is_a_prediction(brain):
    expected = brain.score(brain.save(), "iac-brats", crop=10).cases
    window = nib.Nifti1Image(brain.mask, brain.affine).slicer[5:15, 3:13]
    for image in (
        window,
        nib.as_closest_canonical(window),
        nib.Nifti1Image(window.dataobj, brain.affine),
    ):
        nifti(brain, image)
        assert brain.score(protocol="iac-brats", crop=10).cases == expected


def test_acdc_headers_match_by_either_spacing(brain):
    """ACDC's sform has unit scale; a tool that rewrites it takes the spacing from `pixdim`."""
    reference = nib.Nifti1Image(brain.mask, np.diag([-1, -1, 1, 1]))
    reference.header["pixdim"][1:4] = 1.5, 1.5, 10
    reference.to_filename(brain.reference / f"{NAME}_seg.nii.gz")
    result = brain.score(brain.save(np.roll(brain.mask, 1, 0), affine=np.diag([-1.5, -1.5, 10, 1])))
    assert result.summary["hd95"]["WT"] == 1.5
    assert "pixdim and the affine disagree" in result.notes[0]
