"""Packing predictions for upload."""

import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from segboard.io import dataset_json
from segboard.io.archives.contents import dataset_beside, is_part_of_a_pair, open_contents
from segboard.io.archives.tars import Budget
from segboard.io.archives.writing import add_to_zip
from segboard.io.limits import Limits

NOTHING_TO_UNPACK = Budget(0, 0)


@contextmanager
def packed(predictions: Path, limits: Limits) -> Iterator[Path]:
    """One file as it is; a folder's volumes, or a file with those that it needs, as a zip.

    The same files give the same bytes, which lets a later run resume this one's upload.
    """
    if predictions.is_file() and not (
        is_part_of_a_pair(predictions) or dataset_beside(predictions)
    ):
        yield predictions
        return
    with ExitStack() as cleanup:
        contents = open_contents(predictions, limits, NOTHING_TO_UNPACK, cleanup, follow_links=True)
        folder = cleanup.enter_context(TemporaryDirectory(prefix="segboard-"))
        path = Path(folder, f"{predictions.resolve().name}.zip")
        with zipfile.ZipFile(path, "w") as archive:
            volumes = (*contents.volumes, *contents.spare)
            members = [m for volume in volumes for m in volume.members]
            members += dataset_json.among(contents.others).values()
            for member in {member.name: member for member in members}.values():
                add_to_zip(archive, member)
        yield path
