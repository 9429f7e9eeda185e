"""The files of a small image that a phase accepts, for a team to put its model into."""

import io
import re
import zipfile

from app.challenges.models import Phase
from app.challenges.versions import live_version
from app.containers.layout import Layout
from app.core.templates import environment

FILES = ("Dockerfile", "README.md", "predict.py", "predict.sh")


def starter_zip(phase: Phase, layout: Layout, site: str) -> bytes:
    version = live_version(phase)
    context = {
        "address": site + phase.url,
        "interface": layout.interface,
        "scans": {modality: _regex(path) for modality, path in layout.scans.items()},
        "prediction": layout.prediction.replace("*", "segmentation"),
        "labels": dict(
            zip(version.protocol.class_names, version.protocol.class_labels, strict=True)
        ),
        "needs_probabilities": version.accepts == "probabilities",
    }
    plain = environment.overlay(autoescape=False, keep_trailing_newline=True)
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name in FILES:
            text = plain.get_template(f"containers/starter/{name}.txt").render(context)
            archive.writestr(zipfile.ZipInfo(name), text)
        archive.writestr(zipfile.ZipInfo("interface.toml"), layout.interface.to_toml())
    return packed.getvalue()


def _regex(path: str) -> str:
    """With the group `id`, which is empty where a run has one case and its scans' names vary."""
    regex = re.escape(path).replace(r"\{id\}", "(?P=id)")
    if path.startswith("*"):
        regex = regex.replace(r"\*", "(?P=id)", 1)
    regex = regex.replace(r"\*", "[^/]+")
    return regex.replace("(?P=id)", "(?P<id>.+)", 1) if "(?P=id)" in regex else f"(?P<id>){regex}"
