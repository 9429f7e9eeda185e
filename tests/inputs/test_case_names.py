import pytest

from segboard.io.matching import Matcher

KITS = ["case_00001", "case_00010", "case_00210"]
BRATS = ["BraTS20_Training_001", "BraTS20_Training_020"]
BRATS23 = ["BraTS-GLI-00001-000", "BraTS-GLI-00001-001"]
ACDC = ["patient001_frame12", "patient001_frame02", "patient002_frame01", "patient002_frame9"]


@pytest.mark.parametrize(
    ("cases", "file", "case"),
    [
        (KITS, "run/CASE_00010.nii.gz", "case_00010"),
        (KITS, "case_00010/imaging.nii.gz", "case_00010"),
        (KITS, "case_00001/case_00010.nii.gz", "case_00010"),
        (KITS, "unet-case_00010_pred.seg.nrrd", "case_00010"),
        (KITS, "case_00010_0000/case_00010_0000_trans.nii.gz", "case_00010"),
        (KITS, "case_00010 (1).nii.gz", "case_00010"),
        (KITS, "prediction_00210.nii.gz", "case_00210"),
        (KITS, "case210.npy", "case_00210"),
        (KITS, "210.mha", "case_00210"),
        (KITS, "case_00001_vs_case_00010.nii", None),
        (KITS, "fold_1/case_00002.nii.gz", None),
        (KITS, "1/case_00002.nii.gz", None),
        (["case_1", "case_10"], "case_10_pred.nii", "case_10"),
        (["case_1"], "case_10.nii", None),
        (["case_1", "case_1_b"], "case_1_b_pred.nii", "case_1_b"),
        (["case_1", "case_01"], "1.nii", None),
        (["ct_1", "mr_1"], "pred_1.nii", None),
        (["ct_1", "mr_1"], "mr_001.nii", "mr_1"),
        (BRATS, "pred_020.nii.gz", "BraTS20_Training_020"),
        (BRATS, "BraTS20_Validation_001.nii.gz", None),
        (BRATS23, "00001-001.nii.gz", "BraTS-GLI-00001-001"),
        (BRATS23, "BraTS-MEN-00001-000.nii.gz", None),
        (ACDC, "patient001_ED.nii.gz", "patient001_frame02"),
        (ACDC, "Patient001_es_pred.nii.gz", "patient001_frame12"),
        (ACDC, "patient002_ES.nii.gz", "patient002_frame9"),
        (ACDC[:1], "patient001_ED.nii.gz", None),
    ],
)
def test_a_prediction_finds_its_case(cases, file, case):
    assert Matcher(cases).case_of(file) == case
