"""Which presets fit a folder of masks, and that each scores its sample."""

import numpy as np
import pytest
from PIL import Image

from segboard.protocols import load_protocol
from segboard.scoring.sample import score_sample
from segboard.scoring.survey import survey

BY_FILES = "atm22 autopet brats2024-men-rt curvas isic2018 isles22 isles24 refuge topcow wmh2017"


@pytest.mark.parametrize("name", [*BY_FILES.split(), "brats2024", "flare22", "hecktor2022", "lits"])
def test_a_challenges_masks_fit_its_preset(name, data):
    folder = data / "challenges" / name / "reference"
    found = survey(folder)
    assert name in found.presets
    assert found.read_as == (name if name in BY_FILES.split() else "")
    protocol = load_protocol(name)
    sample = score_sample(folder, protocol, found.sample_case)
    assert (sample.case, set(sample.values)) == (found.sample_case, set(protocol.metrics))


def test_no_preset_fits_that_would_refuse_a_label(data):
    found = survey(data / "brats" / "reference")
    assert found.presets[0].startswith("brats2020")
    assert all({1, 2, 4} <= set(load_protocol(name).labels.values()) for name in found.presets)
    assert survey(data / "spine" / "reference").presets == []


def test_black_is_a_structure_only_on_a_white_ground(tmp_path):
    greys = np.zeros((20, 20), np.uint8)
    greys[2:8, 2:8], greys[4:6, 4:6] = 128, 255
    Image.fromarray(greys).save(tmp_path / "eye.png")
    assert [label.value for label in survey(tmp_path).labels] == [128, 255]
    Image.fromarray(np.where(greys == 128, greys, ~greys)).save(tmp_path / "eye.png")
    assert survey(tmp_path).read_as == "refuge"
