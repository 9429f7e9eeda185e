"""Other tools' layouts and formats, from the organizer's masks to a team's score."""

import numpy as np
import pytest
from PIL import Image

from app.challenges.schemas import NewChallenge, NewPhase, NewVersion
from app.workflows.local_files import create_from_masks
from segboard.client.packing import packed
from segboard.io.limits import DEFAULT_LIMITS
from tests import plain
from tests.inputs import dicom
from tests.inputs.conftest import AFFINE
from tests.inputs.writers import write_itk

LABELS = {"kidney": 1, "tumor": 2, "cyst": 3}


def mask(shift):
    """Each structure is 10 voxels long, so a shift of 1 gives it a Dice of 0.9."""
    array = np.zeros((14, 12, 6), np.uint8)
    for label in LABELS.values():
        array[shift : shift + 10, 3 * label - 3 : 3 * label, 1:5] = label
    return array


def parts(array):
    return {name: array == label for name, label in LABELS.items()}


def structures(folder, array):
    for name, part in parts(array).items():
        plain.save(folder / f"segmentations/{name}.nii.gz", np.uint8(part), AFFINE)


def detached(folder, array):
    write_itk(folder / f"{folder.name}.mhd", array, AFFINE, True)


def contours(folder, array):
    (folder / f"{folder.name}.dcm").write_bytes(dicom.rtstruct(parts(array), AFFINE))


def slices(folder, array):
    for index in range(array.shape[2]):
        Image.fromarray(array[:, :, index]).save(folder / f"slice_{index}.png")


@pytest.mark.parametrize(
    ("reference", "prediction"), [(structures, contours), (detached, structures), (slices, slices)]
)
def test_a_real_layout_scores_on_the_server(site, tmp_path, reference, prediction):
    for shift, (side, write) in enumerate({"masks": reference, "sent": prediction}.items()):
        for case in ("s1", "s2"):
            (tmp_path / side / case).mkdir(parents=True)
            write(tmp_path / side / case, mask(shift))
    organizer, team = site.person("organizer"), site.person("team")
    settings = NewChallenge(slug="any"), NewPhase(slug="main"), NewVersion(protocol="kits23")
    phase = create_from_masks(site.db, organizer.user, *settings, tmp_path / "masks").phase
    site.db.commit()
    with packed(tmp_path / "sent", DEFAULT_LIMITS) as archive:
        sent = team.api.post(f"{phase.url}/submissions", content=archive.read_bytes()).json()
    site.work()
    own = team.api.get(f"/submissions/{sent['id']}").json()
    assert own["status"] == "scored", own["problems"]
    assert own["summary"]["dice"]["mean"] == pytest.approx(0.9)
