import nibabel
import numpy as np
import pytest

from segboard.containers.inputs import lay_out
from segboard.containers.interface import Interface
from segboard.io.scans import ScanSet


@pytest.mark.parametrize("order", ["C", "F"])
def test_an_array_reaches_the_container_with_each_voxel_in_its_place(tmp_path, order):
    scan = np.arange(60, dtype=np.int16).reshape(3, 4, 5)
    np.save(tmp_path / "case_1.npy", np.asarray(scan, order=order))
    interface = Interface(
        name="own", input_folder="/input", output_folder="/output", scan_name="{id}.nii.gz"
    )

    with ScanSet(tmp_path, {}, None) as scans:
        lay_out(scans, ["case_1"], interface, tmp_path / "input")

    assert np.array_equal(nibabel.load(tmp_path / "input/case_1.nii.gz").dataobj, scan)
