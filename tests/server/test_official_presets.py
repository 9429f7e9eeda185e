import numpy as np
import pytest

import segboard
from tests.server.boards import board, enter, eroded
from tests.server.site import masks, write_folder

BY_MEAN_DICE = ("acdc", "kits19")
BY_RANKS = ("brats2020", "brats2023", "brats2023-men", "brats2023-met", "amos22", "kits23")


@pytest.mark.parametrize("preset", BY_MEAN_DICE + BY_RANKS)
def test_a_preset_scores_as_offline_and_ranks_by_its_scheme(site, tmp_path, preset):
    labels = np.array(segboard.load_protocol(preset).class_labels, np.uint8)

    def in_its_labels(by_case):
        return {case: labels.take(mask, mode="clip") for case, mask in by_case.items()}

    reference = in_its_labels(masks())
    poor = {case: np.roll(mask, 4, axis=0) for case, mask in in_its_labels(eroded(1)).items()}
    organizer = site.person("organizer")
    phase = site.phase(owner=organizer, protocol=preset, reference=reference)
    enter(site, phase, poor=[poor], perfect=[reference])
    first, second = board(organizer, phase)["entries"]

    folders = write_folder(tmp_path / "r", reference), write_folder(tmp_path / "p", poor)
    for metric, row in segboard.score(*folders, preset).summary.items():
        assert second["summary"][metric] == pytest.approx(row, abs=1e-4)
    assert (first["team"], first["score"]) == ("perfect", 1)
    assert second["score"] == (2 if preset in BY_RANKS else second["summary"]["dice"]["mean"])
