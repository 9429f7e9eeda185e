"""Lay scans out in a folder, as an interface asks."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from segboard.containers.interface import Interface
from segboard.io.archives.member import Member, VolumeFile
from segboard.io.formats.writers import gzipped_nifti, metaimage
from segboard.io.scans import Scans
from segboard.io.streams import attributed_to, pieces_of
from segboard.io.volume import array_reader
from segboard.problems import Refused
from segboard.scoring.reference import grid_of

VALUES_PER_CHUNK = 2**20


def lay_out(scans: Scans, cases: Sequence[str], interface: Interface, folder: Path) -> None:
    for case in cases:
        paths = {}
        for index, (modality, file) in enumerate(
            zip(scans.modalities, scans.files[case], strict=True)
        ):
            path = paths[modality] = interface.scan_path(case, index, modality, file.name)
            if interface.scan_name is None:
                for member in filter(None, (file.member, file.voxels)):
                    _write(folder, member.name, _copied(member))
            else:
                _write(folder, path, _in_format(scans, file, path))
        if interface.inputs_json:
            _write(folder, "inputs.json", iter([_inputs_json(interface, paths)]))
    open_to_all(folder)


def open_to_all(folder: Path) -> None:
    """An image may run as any user. The workspace around the folder keeps this host's users out."""
    for path in [folder, *folder.rglob("*")]:
        path.chmod(0o755 if path.is_dir() else 0o644)


def _write(folder: Path, name: str, pieces: Iterator[bytes]) -> None:
    path = folder / name
    if ".." in path.parts or not path.is_relative_to(folder):
        raise Refused.because("bad_name", "has a name that leads out of its folder.", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("xb") as file:
            file.writelines(pieces)
    except FileExistsError:
        message = "is the name of two scans. Put {id} and {index} in the interface's scan_name."
        raise Refused.because("bad_interface", message, name) from None


def _copied(member: Member) -> Iterator[bytes]:
    with attributed_to(member.name), member.open() as stream:
        yield from pieces_of(stream)


def _in_format(scans: Scans, file: VolumeFile, path: str) -> Iterator[bytes]:
    ending = ".mha" if path.endswith(".mha") else ".nii.gz"
    if file.name.lower().endswith(ending):
        yield from _copied(file.member)
        return
    with scans.open(file) as volume:
        grid, _ = grid_of(volume)
        dtype = np.dtype("<f4") if volume.scaling else volume.dtype.newbyteorder("<")
        if not volume.fortran_order:  # as in a .npy file, but in neither of the two formats
            values = volume.read(math.prod(volume.shape)).reshape(volume.shape)
            volume.read = array_reader(lambda: values.ravel(order="F"))
        chunks = map(volume.scaled, volume.chunks(VALUES_PER_CHUNK))
        yield from (metaimage if ending == ".mha" else gzipped_nifti)(grid, dtype, chunks)


def _inputs_json(interface: Interface, paths: Mapping[str, str]) -> bytes:
    """Algorithms read the slug from `socket` or, if they are older, from `interface`."""
    inputs = []
    for modality, name in paths.items():
        path = PurePosixPath(name)
        socket = {
            "slug": interface.socket(modality),
            "kind": "Image",
            "super_kind": "Image",
            "relative_path": str(path.parent),
        }
        value = {"file": None, "image": {"name": path.name}, "value": None}
        inputs.append({"socket": socket, "interface": socket, **value})
    return json.dumps(inputs).encode()
