"""A training loop's batch, taken apart into slices or volumes with their cases' ids."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from segboard.io.tensors import (
    Array,
    Header,
    VoxelSize,
    as_array,
    headers_of,
    looks_one_hot,
    refuse_channels_last,
    shared_headers,
)
from segboard.problems import Refused
from segboard.protocols import Protocol


class Item(NamedTuple):
    """Both arrays have a channel axis first, which has the length 1 for labels."""

    case: str
    reference: Array
    prediction: Array
    spacing: VoxelSize
    headers: list[Header] | None  # None if the batch has headers, but not one for this item

    @property
    def is_volume(self) -> bool:
        return self.reference.ndim == 4


def split_batch(
    cases: Any, references: Any, predictions: Any, spacing: VoxelSize, protocol: Protocol
) -> list[Item]:
    truths, given = _arrays(references), _arrays(predictions)
    ids = _ids(cases, len(truths))
    if len(ids) != len(truths) or len(truths) != len(given):
        message = (
            f"a batch needs as many case ids ({len(ids)}) as references ({len(truths)}) and "
            f"predictions ({len(given)}). The first axis of each array is the batch's."
        )
        raise Refused.because("wrong_shape", message)
    pairs = [_with_channels(*pair, protocol) for pair in zip(truths, given, strict=True)]
    if all(truth.ndim == 3 for truth, _ in pairs):
        return [Item(case, *pair, None, []) for case, pair in zip(ids, pairs, strict=True)]
    spacings, headers = _spacings(spacing, len(ids)), _headers(references, predictions, len(ids))
    return list(map(Item, ids, *zip(*pairs, strict=True), spacings, headers))


def _arrays(batch: Any) -> list[Array]:
    """A list may hold volumes of different shapes."""
    if isinstance(batch, list | tuple):
        return list(map(as_array, batch))
    return list(np.atleast_1d(as_array(batch)))


def _ids(cases: Any, count: int) -> list[str]:
    """One id, and not a list of them, is that of every item."""
    cases = cases.tolist() if hasattr(cases, "tolist") else cases
    if isinstance(cases, str | bytes) or not isinstance(cases, Iterable):
        cases = [cases] * count
    plain = (case.item() if hasattr(case, "item") else case for case in cases)
    return [case.decode() if isinstance(case, bytes) else str(case) for case in plain]


def _with_channels(truth: Array, given: Array, protocol: Protocol) -> tuple[Array, Array]:
    refuse_channels_last(truth)
    is_volume = 4 in (truth.ndim, given.ndim) or (
        truth.shape == given.shape and _is_volume_of_labels(truth, protocol)
    )
    axes = 3 if is_volume else 2
    if not {truth.ndim, given.ndim} <= {axes, axes + 1}:
        message = (
            f"an item of the batch has the reference {truth.shape} and the prediction "
            f"{given.shape}. A batch is (batch, H, W) or (batch, H, W, D), with or without an "
            "axis of channels after the first."
        )
        raise Refused.because("wrong_shape", message)
    return truth if truth.ndim > axes else truth[None], given if given.ndim > axes else given[None]


def _is_volume_of_labels(array: Array, protocol: Protocol) -> bool:
    """Three axes are a slice's channels, unless they cannot be even mistaken ones."""
    if array.ndim != 3 or len(array) in (1, len(protocol.class_labels)):
        return False
    if len(array) <= max(protocol.class_labels[-1] + 1, len(protocol.regions)):
        return bool(array.max() > 1)
    return not looks_one_hot(array) or bool(array.max() > 1)


def _spacings(spacing: Any, count: int) -> list[VoxelSize]:
    if isinstance(spacing, list | tuple) and any(
        hasattr(part, "detach") and part.ndim for part in spacing
    ):
        message = (
            "the spacing is a list of tensors, which could be one for each axis or one for each "
            "case. Stack them to (batch, 3); for a DataLoader's, with torch.stack(spacing, dim=1)."
        )
        raise Refused.because("bad_header", message)
    if spacing is None or (rows := as_array(spacing)).ndim < 2:
        return [spacing] * count
    if len(rows) != count:
        message = f"the spacing has the shape {rows.shape}, but must be (3,) or ({count}, 3)."
        raise Refused.because("bad_header", message)
    return list(rows)


def _headers(references: Any, predictions: Any, count: int) -> Iterator[list[Header] | None]:
    sides = (_own_headers(batch, count) for batch in (references, predictions))
    for ours, theirs in zip(*sides, strict=True):
        shared = shared_headers(ours or [], theirs or [])
        yield None if not shared and None in (ours, theirs) else shared


def _own_headers(batch: Any, count: int) -> Sequence[list[Header] | None]:
    if isinstance(batch, list | tuple):
        return list(map(headers_of, batch))
    headers = headers_of(batch)
    if len(headers) == count:
        return [[header] for header in headers]
    # `torch.stack` keeps only the first volume's affine.
    return [None if headers else [] for _ in range(count)]
