"""nnU-Net's probabilities, which only the label file beside them can orient."""

from dataclasses import replace

import numpy as np

from segboard.io.alignment import ALL_ORIENTATIONS
from segboard.io.channels import interpret
from segboard.io.decoding import Decoded, Decoder, Opener
from segboard.io.placement import Placement, place
from segboard.io.volume import Volume
from segboard.masks.grid import Orientation
from segboard.masks.runs import Runs
from segboard.problems import Refused

# Rounding to float16 and post-processing move some voxels.
SURE_AGREEMENT, MIN_AGREEMENT = 0.999, 0.9
NOTE = "nnU-Net's probabilities were scored, turned to agree with their label file"


def decode_nnunet(decoder: Decoder, array: Opener, label_file: Opener) -> Decoded:
    """Reads the array once where it lies the usual way, (C, k, j, i), and otherwise twice."""
    # A declared layout is the array's, and the label file always covers the whole grid.
    beside = Decoder(
        decoder.protocol.model_copy(update={"crop": None}),
        decoder.declarations.model_copy(update={"layout": ()}),
        decoder.grid,
    )
    with array() as volume:
        usual, *others = _placements(volume, decoder)
        rule = interpret(usual.channels, decoder.protocol, decoder.declarations).rule
        stored, decoded = decoder.probabilities(volume, usual, array)
    if rule == "regions":  # named channels need no label map, and the label file would
        with label_file() as volume:
            labels, label_notes = beside.values(volume)
    else:
        whole = beside.decode(label_file)
        labels, label_notes = whole.mask, whole.notes
    if rule != "argmax":
        stored, labels = stored.binary(), labels.binary()
    best, agreement = usual, _agreement(stored, labels, usual.orientation)
    for other in others if agreement < SURE_AGREEMENT else ():
        if (its_agreement := _agreement(stored, labels, other.orientation)) > agreement:
            best, agreement = other, its_agreement
    if agreement < MIN_AGREEMENT or best is not usual:
        with array() as volume:
            if agreement < MIN_AGREEMENT:
                message = (
                    "does not agree with the label file beside it, however it is turned. "
                    "Send both from the same run, or only the label file."
                )
                raise Refused.because("ambiguous_layout", message)
            _, decoded = decoder.probabilities(volume, best, array)
    notes = [*label_notes, *(note for note in decoded.notes if note not in best.notes), NOTE]
    return replace(decoded, notes=list(dict.fromkeys(notes)))


def _placements(volume: Volume, decoder: Decoder) -> list[Placement]:
    """Each way in which the array could cover the whole grid, the usual one first."""
    layouts = [
        ("c", *("-" * flip + "kji"[axis] for axis, flip in zip(*orientation, strict=True)))
        for orientation in ALL_ORIENTATIONS
        if orientation.shape(decoder.grid.shape[::-1]) == volume.shape[1:]
    ]
    if not layouts:
        message = (
            f"has the shape {volume.shape}, but the reference needs (channels, "
            f"{', '.join(map(str, decoder.grid.shape[::-1]))}). Send only the label file."
        )
        raise Refused.because("wrong_shape", message)
    return [place(volume, decoder.grid, decoder.protocol.crop, layout) for layout in layouts]


def _agreement(stored: Runs, labels: Runs, orientation: Orientation) -> float:
    class_count = int(max(stored.classes.max(), labels.classes.max())) + 1
    matrix = stored.confusion(labels.turned(orientation.inverse()), class_count)
    foreground = matrix[1:].sum() + matrix[:, 1:].sum()
    return float(2 * np.trace(matrix[1:, 1:]) / foreground) if foreground else 1.0
