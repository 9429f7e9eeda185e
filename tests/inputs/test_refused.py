"""Each refused form gets its own message, which names the file, the cause and the cure."""

import gzip
import io
import zipfile

import nibabel as nib
import numpy as np
import pytest

import segboard
from segboard.io.limits import Limits
from segboard.masks.grid import Grid
from segboard.scoring.checking import check
from segboard.scoring.manifest import Manifest
from tests import hostile, plain
from tests.hostile import zipped
from tests.inputs import writers
from tests.inputs.writers import one_hot, regions, tarred, write_itk

NAME = "Brain_001"
FILE = f"{NAME}.nii.gz"


def packed(pack):
    return lambda b: b.write("upload.zip", pack(b.nifti()))


def with_voxel(array, value):
    array = array.copy()
    array.flat[100] = value
    return array


def damaged(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at:][1:]


def edited_itk(suffix, edit, compress=True):
    def write(b):
        path = write_itk(b.folder / f"{NAME}.{suffix}", b.mask, b.affine, compress)
        path.write_bytes(edit(path.read_bytes(), bytes(b.reference / f"{NAME}_seg.nii.gz")))

    return write


def both(*writes):
    return lambda b: [write(b) for write in writes] and b.folder


def nnunet(b, array=None):
    np.savez(b.folder / NAME, probabilities=(one_hot(b.mask) if array is None else array).T)


def nrrd_pointing(field):
    return edited_itk(
        "nrrd", lambda n, hidden: n.replace(b"\n\n", b"\n%s: %s\n\n" % (field, hidden), 1)
    )


# name: (what saves it, code, words of the message, options)
FORMS = {
    "no volumes": (packed(lambda n: zipped({"a.pdf": n})), "no_volumes", "but a.pdf"),
    "empty folder": (lambda b: None, "no_volumes", "but nothing"),
    "absent path": (lambda b: b.folder / "gone", "unreadable", "No such file"),
    "empty file": (packed(lambda n: b""), "unsupported_format", "is empty"),
    "rar": (packed(lambda n: b"Rar!" + n), "unsupported_format", "as a zip"),
    "missing case": (
        lambda b: b.save(name="Other_001.nii").parent,
        "missing_case",
        "Other_001.nii",
    ),
    "two files": (
        both(lambda b: b.save(), lambda b: b.save(name=f"{NAME}_t1.nii")),
        "duplicate_case",
        "_t1.nii",
    ),
    "nested": (packed(lambda n: zipped({"in.zip": zipped({FILE: n})})), "nested_archive", "in.zip"),
    "encrypted": (
        packed(lambda n: writers.raw_zip({FILE: n}, bytes, 0, flags=1)),
        "encrypted",
        "password",
    ),
    "bzip2": (
        packed(lambda n: zipped({FILE: n}, zipfile.ZIP_BZIP2)),
        "unsupported_compression",
        "bzip2",
    ),
    "cut zip": (packed(lambda n: zipped({FILE: n})[:-30]), "corrupt", "truncated"),
    "zip CRC": (packed(lambda n: damaged(zipped({FILE: n}), 500)), "corrupt", "CRC"),
    "zip CRC of an nrrd": (
        lambda b: b.write(
            "a.zip",
            damaged(
                zipped(
                    {
                        f"{NAME}.nrrd": write_itk(
                            b.folder / "a.nrrd", b.mask, b.affine, False
                        ).read_bytes()
                    }
                ),
                900,
            ),
        ),
        "corrupt",
        "CRC",
    ),
    "endless name in a tar": (
        packed(lambda n: tarred({"x" * 70_000: n})),
        "corrupt",
        "impossible size",
    ),
    "cut tar": (packed(lambda n: tarred({FILE: n})[:2000]), "corrupt", "end of data"),
    "tar header": (
        packed(lambda n: damaged(tarred({"a": b"", FILE: n}), 520)),
        "corrupt",
        "header",
    ),
    "tar.gz CRC": (packed(lambda n: damaged(tarred({FILE: n}, "w:gz"), -6)), "corrupt", "CRC"),
    "cut gzip": (lambda b: b.write(FILE, gzip.compress(b.nifti())[:-9]), "corrupt", "truncated"),
    "gzip CRC": (lambda b: b.write(FILE, damaged(gzip.compress(b.nifti()), -6)), "corrupt", "CRC"),
    "cut nii": (lambda b: b.write(FILE, b.nifti()[:-1]), "corrupt", "truncated"),
    "cut mha": (edited_itk("mha", lambda n, _: n[:-40]), "corrupt", "truncated"),
    "cut raw mha": (edited_itk("mha", lambda n, _: n[:-1], False), "corrupt", "truncated"),
    "endless gzip header": (
        lambda b: b.write("Brain_001.nii.gz", b"\x1f\x8b\x08\x08" + b"a" * 10**6),
        "corrupt",
        "Write or copy it again",
    ),
    "mha checksum": (edited_itk("mha", lambda n, _: damaged(n, -2)), "corrupt", "check"),
    "nrrd with channels amid its axes": (
        lambda b: b.write(f"{NAME}.nrrd", writers.nrrd(writers.one_hot(b.mask, "u1"), b.affine, 2)),
        "wrong_shape",
        "first or last",
    ),
    "nrrd CRC": (edited_itk("nrrd", lambda n, _: damaged(n, -6)), "corrupt", "CRC"),
    "not NIfTI": (lambda b: b.write(FILE, b"version https://git-lfs"), "bad_header", "not a NIfTI"),
    "half a pair": (lambda b: b.write(f"{NAME}.img", b.mask.tobytes()), "incomplete_pair", ".hdr"),
    "label 3": (lambda b: b.save(np.minimum(b.mask, 3)), "unknown_label", "--label-map OLD:"),
    "negative label": (
        lambda b: b.save(with_voxel(np.int8(b.mask), -1)),
        "unknown_label",
        "label -1",
    ),
    "255": (lambda b: b.save(np.uint8(b.mask > 0) * 255), "unknown_label", "label 255"),
    "255 among labels": (
        lambda b: b.save(with_voxel(b.mask, 255)),
        "unknown_label",
        "label 255",
        {"protocol": "brats2020-binary"},
    ),
    "NaN label": (lambda b: b.save(with_voxel(np.float32(b.mask), np.nan)), "not_finite", "NaN"),
    "infinite probability": (
        lambda b: b.save(with_voxel(one_hot(b.mask), np.inf)),
        "not_finite",
        "infinity",
    ),
    "interpolated": (
        lambda b: b.save(with_voxel(np.float32(b.mask), 1.5)),
        "interpolated_labels",
        "1.5",
    ),
    "one soft channel": (lambda b: b.save((b.mask > 0) * 0.7), "not_labels", "fractions"),
    "scan": (
        lambda b: b.save(np.arange(b.mask.size, dtype="i2").reshape(b.mask.shape)),
        "not_a_mask",
        "scan",
    ),
    "logits": (lambda b: b.save(one_hot(b.mask) * 8 - 4), "not_probabilities", "logits"),
    "bad sum": (lambda b: b.save(one_hot(b.mask) * 0.97), "bad_probability_sum", "0.97"),
    "undeclared regions": (lambda b: b.save(regions(b.mask) * 1.0), "wrong_channels", "--channels"),
    "too few declared": (
        lambda b: b.save(regions(b.mask) * 1.0),
        "wrong_channels",
        "2 are declared",
        {"channels": "WT,TC"},
    ),
    "unknown channel": (
        lambda b: b.save(regions(b.mask) * 1.0),
        "unknown_region",
        "'core'",
        {"channels": "WT,core,ET"},
    ),
    "regions left out": (
        lambda b: b.save(regions(b.mask)[..., 1:] * 1.0),
        "unknown_region",
        "which part",
        {"channels": "WT,ET"},
    ),
    "wrong shape": (lambda b: b.save(b.mask[1:]), "wrong_shape", "19×17×9 voxels"),
    "transposed": (lambda b: b.save(b.mask.T, affine=np.eye(4)), "wrong_shape", "--layout kji"),
    "transposed array": (
        lambda b: b.write(f"{NAME}.npy", writers.npy(b.mask.T)),
        "wrong_shape",
        "--layout kji",
    ),
    "other spacing": (
        lambda b: b.save(affine=b.affine @ np.diag([1, 1, 2, 1])),
        "wrong_geometry",
        "0.8×0.9×5 mm",
    ),
    "header flipped alone": (
        lambda b: b.save(affine=b.affine @ np.diag([-1, 1, 1, 1])),
        "wrong_geometry",
        "axes RPS",
    ),
    "nnU-Net alone": (nnunet, "ambiguous_layout", "label file"),
    "nnU-Net of two runs": (
        both(nnunet, lambda b: b.save(b.mask * 0)),
        "ambiguous_layout",
        "does not agree",
    ),
    "two arrays": (
        lambda b: np.savez(b.folder / NAME, a=b.mask, b=b.mask),
        "ambiguous_array",
        "a, b",
    ),
    "objects": (
        lambda b: b.write(f"{NAME}.npy", writers.npy(np.array({}))),
        "unsupported_type",
        "objects",
    ),
    "complex": (lambda b: b.save(np.complex64(b.mask)), "unsupported_type", "complex64"),
    "unnamed segments": (
        lambda b: writers.write_slicer(
            b.folder / f"{NAME}.seg.nrrd", b.mask, b.affine, [("Segment_1", 0, 1)]
        ),
        "unknown_region",
        "'Segment_1'",
    ),
    "link in a folder": (
        lambda b: (b.folder / FILE).symlink_to(b.reference / f"{NAME}_seg.nii.gz"),
        "link",
        "link",
    ),
    "link in a tar": (
        lambda b: b.write("a.tar", tarred({FILE: str(b.reference / f"{NAME}_seg.nii.gz")})),
        "link",
        "link",
    ),
    "mha points out": (
        edited_itk("mha", lambda n, hidden: n.replace(b"LOCAL", hidden)),
        "external_data",
        "elsewhere",
    ),
    "mha points out, behind a decoy": (
        edited_itk(
            "mha",
            lambda n, hidden: b"Comment = ElementDataFile = LOCAL\n" + n.replace(b"LOCAL", hidden),
        ),
        "external_data",
        "elsewhere",
    ),
    "mhd without its data": (
        lambda b: (
            write_itk(b.folder / f"{NAME}.mhd", b.mask, b.affine).with_suffix(".zraw").unlink()
        ),
        "external_data",
        "one .nrrd or .mha",
    ),
    "nrrd points out": (nrrd_pointing(b"data file"), "external_data", "elsewhere"),
    "nrrd points out, spelled otherwise": (
        nrrd_pointing(b"DataFile"),
        "external_data",
        "elsewhere",
    ),
    "map to nothing": (lambda b: b.save(), "bad_declaration", "leads to 3", {"label_map": "4:3"}),
    "unreadable map": (lambda b: b.save(), "bad_declaration", "3:4", {"label_map": "3=4"}),
    "unreadable layout": (lambda b: b.save(), "bad_declaration", "ckji", {"layout": "xyz"}),
    "20 GB member": (
        lambda b: b.write("a.zip", hostile.inflating_member(NAME, b.mask.shape, b.affine)),
        "too_large",
        "unpacks",
    ),
    "data past the header": (
        lambda b: b.write(FILE, hostile.endless(b.nifti(), 2**28)),
        "too_large",
        "far more data",
    ),
    "giant header": (
        lambda b: b.write("a.zip", hostile.giant_header(NAME)),
        "wrong_shape",
        "30000×30000×30000",
    ),
    "giant count of channels": (
        lambda b: b.write(FILE, hostile.nifti_header((*b.mask.shape, 30_000), b.affine)),
        "wrong_shape",
        "20×17×9×30000",
        {"protocol": "brats2020-binary"},
    ),
    "giant tar.gz member": (
        lambda b: b.write("a.tgz", tarred({FILE: bytes(2**25)}, "w:gz", compresslevel=1)),
        "too_large",
        "a volume of this case",
    ),
    "giant tar.gz litter": (
        lambda b: b.write("a.tgz", tarred({"log": bytes(2**26)}, "w:gz", compresslevel=1)),
        "too_large",
        "only the predictions",
    ),
}


@pytest.mark.usefixtures("each_inflater")
@pytest.mark.parametrize("name", FORMS)
def test_is_refused_with_its_own_message(brain, name):
    write, code, words, *options = FORMS[name]
    (problem,) = brain.problems(write(brain), **(options[0] if options else {}))
    assert problem.code == code
    assert words in problem.message
    assert problem.file or code in ("missing_case", "bad_declaration")


def test_a_link_in_a_zip(brain):
    entry = zipfile.ZipInfo(FILE)
    entry.external_attr = 0o120777 << 16
    source = brain.write("a.zip", zipped({entry: bytes(brain.reference / f"{NAME}_seg.nii.gz")}))
    assert [problem.code for problem in brain.problems(source)] == ["link"]


def test_five_faults_are_all_listed(brain):
    for number in range(2, 7):
        plain.save(brain.reference / f"Brain_00{number}_seg.nii.gz", brain.mask, brain.affine)

    def nifti(array):
        return nib.Nifti1Image(array, brain.affine).to_bytes()

    files = {
        "Brain_001.nii": brain.nifti(),
        "Brain_002.nii": nifti(brain.mask[1:]),
        "Brain_003.nii": nifti(brain.mask * 3),
        "Brain_004.nii": brain.nifti()[:999],
        "Brain_005.nii": nifti(one_hot(brain.mask) - 3),
    }
    assert [(p.file, p.code) for p in brain.problems(brain.write("a.zip", zipped(files)))] == [
        ("", "missing_case"),
        ("Brain_002.nii", "wrong_shape"),
        ("Brain_003.nii", "unknown_label"),
        ("Brain_004.nii", "corrupt"),
        ("Brain_005.nii", "not_probabilities"),
    ]


def test_a_placeholder_header_that_could_also_be_a_flip(brain):
    mirrored = np.diag([-1.0, 1, 1, 1]) + np.eye(4, k=3) * (len(brain.mask) - 1)
    plain.save(brain.reference / f"{NAME}_seg.nii.gz", brain.mask, mirrored)
    (problem,) = brain.problems(brain.save(affine=np.eye(4)))
    assert "placeholder" in problem.message


def test_channels_that_could_be_first_or_last():
    with pytest.raises(segboard.Refused, match="first or last"):
        segboard.score_arrays(np.zeros((4, 4, 4)), np.full((4, 4, 4, 4), 0.25), "iac-brats")


@pytest.mark.parametrize("pack", [zipped, tarred, lambda files: tarred(files, "w:gz")])
def test_the_limit_on_members(brain, pack):
    grids = {NAME: Grid.of(brain.mask.shape, brain.affine, (0.8, 0.9, 2.5))}
    protocol = segboard.load_protocol("brats2020")
    manifest = Manifest(protocol=protocol, grids=grids, limits=Limits(archive_members=3))
    files = {FILE: brain.nifti(), "a": b"", "b": b""}
    assert list(check(io.BytesIO(pack(files)), manifest).cases) == [NAME]
    with pytest.raises(segboard.Refused, match="more than 3 files"):
        check(io.BytesIO(pack(files | {"c": b""})), manifest)


def test_a_reference_gets_the_same_checks(brain):
    plain.save(brain.reference / f"{NAME}_seg.nii.gz", np.minimum(brain.mask, 3), brain.affine)
    (problem,) = brain.problems(brain.save(), label_map="3:4")
    assert (problem.file, problem.code) == (f"the reference {NAME}_seg.nii.gz", "unknown_label")
    assert "--label-map" not in problem.message
