"""Other readers' own test files decode to the arrays that nibabel and SimpleITK give."""

import math
from contextlib import ExitStack

import nibabel as nib
import numpy as np
import SimpleITK

import segboard
from segboard.io.archives.tars import Budget
from segboard.io.contents import open_contents
from segboard.io.formats.readers import open_volume
from segboard.io.limits import Limits
from segboard.protocols import parse_protocol
from tests import plain


def test_every_file_decodes_alike(data):
    folder, read = data / "formats", set()
    with ExitStack() as cleanup:
        for file in open_contents(folder, Limits(), Budget(2**30, 2**30), cleanup).volumes:
            with open_volume(file, Limits(), 2**30) as volume:
                values = volume.scaled(volume.read(math.prod(volume.shape)))
            ours = values.reshape(volume.shape, order="F")
            if file.name.endswith(".nrrd"):
                theirs = SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(folder / file.name)).T
            else:
                image = nib.load(folder / file.name)
                theirs = np.asanyarray(image.dataobj)
                if image.header["sform_code"] or image.header["qform_code"]:
                    np.testing.assert_array_equal(volume.affine, image.affine)
            np.testing.assert_array_equal(ours, theirs, strict=True, err_msg=file.name)
            read |= {member.name for member in (file.member, file.voxels) if member}
    assert read == {path.name for path in folder.iterdir()}


def test_a_real_slicer_file_is_read_by_its_segments_names(data, tmp_path):
    path = data / "formats/Segmentation.seg.nrrd"
    image = SimpleITK.ReadImage(path)
    names = [image.GetMetaData(f"Segment{n}_Name") for n in range(7)]
    drawn = [int(image.GetMetaData(f"Segment{n}_LabelValue")) for n in range(7)]
    labels = "\n".join(f'"{name}" = {70 - 10 * n}' for n, name in enumerate(names))
    protocol = parse_protocol(f'name = "chest"\n[labels]\n{labels}\n[metrics.dice]')
    SimpleITK.WriteImage(image, tmp_path / "drawn.nii.gz")
    nifti, table = nib.load(tmp_path / "drawn.nii.gz"), np.zeros(8, np.uint8)
    table[drawn] = range(70, 0, -10)
    reference = plain.save(
        tmp_path / "chest.nii", table[np.asanyarray(nifti.dataobj)], nifti.affine
    )
    summary = segboard.score(reference, path, protocol, metrics=["pooled_dice"]).summary
    assert set(summary["dice"].values()) == {1}
    assert summary["pooled_dice"]["all"] > 0.999
