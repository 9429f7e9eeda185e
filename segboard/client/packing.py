"""Packing predictions for upload."""

import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

from segboard.containers.images import open_image
from segboard.containers.interface import parse_interface
from segboard.declarations import Declarations
from segboard.io import dataset_json
from segboard.io.archives.tars import Budget
from segboard.io.archives.writing import add_to_zip
from segboard.io.contents import dataset_beside, is_part_of_a_pair, open_contents
from segboard.io.limits import Limits
from segboard.problems import Refused
from segboard.scoring import checking
from segboard.scoring.manifest import Manifest

NOTHING_TO_UNPACK = Budget(0, 0)


@contextmanager
def prepared(
    source: Path, manifest: Manifest, declarations: Declarations, check: bool
) -> Iterator[Path]:
    """The file to upload."""
    if manifest.interface is None:
        with packed(source, manifest.limits) as archive:
            if check:
                checking.check(archive, manifest, declarations)
            yield archive
        return
    if not source.is_file():
        message = "is no file. This phase takes a container: `docker save IMAGE > image.tar`."
        raise Refused.because("bad_image", message, str(source))
    if check:
        limits, scratch = parse_interface(manifest.interface).limits, Path(gettempdir())
        with source.open("rb") as saved, open_image(saved, limits, scratch, source.name):
            pass
    yield source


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
