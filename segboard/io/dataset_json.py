"""nnU-Net's `dataset.json`, which lies beside its predictions and names their labels."""

import re
from collections.abc import Iterable, Mapping
from typing import Self

from pydantic import BaseModel, ConfigDict, NonNegativeInt, ValidationError

from segboard.declarations import Declarations
from segboard.io.archives.member import Member
from segboard.io.matching import words
from segboard.io.names import DATASET_JSON, listing
from segboard.io.nesting import label_sets, painting_order
from segboard.io.streams import Stream, attributed_to
from segboard.problems import Refused
from segboard.protocols import Protocol

MAX_BYTES = 2**22
NUMBER = re.compile(r"[0-9]{1,9}")
# What nnU-Net's own conversions and the Decathlon call the names that the presets use.
SYNONYMS = {
    "NCR": ("non enhancing", "non enhancing tumor", "nonenhancing", "necrosis", "necrotic core"),
    "ED": ("edema", "oedema"),
    "ET": ("enhancing",),
    "MYO": ("myocardium", "MLV"),
    "LV": ("LVC",),
}


class Dataset(BaseModel):
    model_config = ConfigDict(defer_build=True)

    labels: dict[str, NonNegativeInt | list[NonNegativeInt] | str] = {}
    regions_class_order: list[NonNegativeInt] = []
    channel_names: dict[int, str] = {}
    modality: dict[int, str] = {}  # its name in the first version and the Decathlon

    @property
    def named(self) -> dict[str, int | list[int]]:
        """The first version gave each number's name, and the second gives each name's number."""
        named: dict[str, int | list[int]] = {}
        for key, value in self.labels.items():
            if not isinstance(value, str):
                named[key] = value
            elif NUMBER.fullmatch(key):
                named[value] = int(key)
            elif NUMBER.fullmatch(value):
                named[key] = int(value)
        return {
            name: its for name, its in named.items() if its not in (0, [0]) and name != "ignore"
        }

    @property
    def ignored(self) -> int | None:
        label = self.labels.get("ignore")
        return label if isinstance(label, int) else None

    @classmethod
    def of(cls, stream: Stream) -> Self:
        """Another tool's file of that name says nothing."""
        try:
            return cls.model_validate_json(stream.read(MAX_BYTES).removeprefix(b"\xef\xbb\xbf"))
        except ValidationError:
            return cls()


def read(member: Member) -> Dataset:
    with attributed_to(member.name), member.open() as stream:
        return Dataset.of(stream)


def among(others: Iterable[Member]) -> dict[str, Member]:
    """By the folder that each lies in."""
    paths = ((member.name.rpartition("/"), member) for member in others)
    return {folder: member for (folder, _, name), member in paths if name == DATASET_JSON}


def channel_names(others: Iterable[Member]) -> dict[int, str]:
    dataset = next(map(read, among(others).values()), Dataset())
    return dataset.channel_names or dataset.modality


def declared_by(member: Member, protocol: Protocol, declared: Declarations) -> Declarations:
    """The user's declarations, with the label map and the channels that the file implies."""
    dataset = read(member)
    named = dataset.named
    if declared.label_map or not named or protocol.labels_from != "table" or protocol.is_binary:
        return declared
    if len(dataset.regions_class_order) == len(named):
        with attributed_to(member.name):
            label_map = _painted_labels(dataset, protocol)
        channels = declared.channels or _channels(named, label_map, protocol)
        if not (label_map or channels):
            _refuse_other_regions(named, protocol, member.name)
        declared = declared.model_copy(update={"channels": channels})
    else:
        label_map = _label_map(named, _meanings(named, protocol.labels), protocol, member.name)
    if all(own == label for own, label in label_map.items()):
        return declared
    return declared.model_copy(update={"label_map": label_map, "source": member.name})


def _painted_labels(dataset: Dataset, protocol: Protocol) -> dict[int, int]:
    """nnU-Net paints each region with one value, as we do with one of the protocol's labels."""
    meanings = list(_meanings(dataset.named, [*protocol.labels, *protocol.regions]).values())
    if len(set(meanings)) < len(dataset.named):
        return {}
    order = painting_order(meanings, protocol)
    return {dataset.regions_class_order[place]: label for place, label in order}


def _channels(
    named: Mapping[str, int | list[int]], label_map: Mapping[int, int], protocol: Protocol
) -> tuple[str, ...]:
    """By their labels and not their names, since its `kidney` for KiTS includes the masses."""
    known = [*protocol.labels, *protocol.regions]
    by_labels = dict(zip(label_sets(known, protocol), known, strict=True))
    lists = ([values] if isinstance(values, int) else values for values in named.values())
    sets = [frozenset(label_map.get(value, value) for value in values) for values in lists]
    return tuple(by_labels[labels] for labels in sets) if by_labels.keys() >= set(sets) else ()


def _refuse_other_regions(
    named: Mapping[str, int | list[int]], protocol: Protocol, file: str
) -> None:
    """Where names do not settle the map, regions of other labels show that one is needed."""
    if protocol.regions.keys() != protocol.labels.keys():
        message = (
            f"has the regions {listing(map(ascii, named))}, whose names and labels are not all the "
            "protocol's. Say what each label stands for, with --label-map."
        )
        raise Refused.because("unknown_label", message, file)


def _label_map(
    named: Mapping[str, int | list[int]], meanings: Mapping[str, str], protocol: Protocol, file: str
) -> dict[int, int]:
    values = {name: value for name, value in named.items() if isinstance(value, int)}
    label_map = {
        values[name]: protocol.labels[meanings[name]] for name in values if name in meanings
    }
    unknown = [name for name in values if name not in meanings]
    if unknown and any(own != label for own, label in label_map.items()):
        message = (
            f"numbers its labels otherwise than the protocol, which has no name like "
            f"{listing(map(ascii, unknown))}. Say what each label stands for, with --label-map."
        )
        raise Refused.because("unknown_label", message, file)
    return label_map


def _meanings(given: Iterable[str], known: Iterable[str]) -> dict[str, str]:
    """The protocol's name for each that has the same words, its initials, or a synonym."""
    spellings = {
        _spelling(text): name for name in known for text in (*SYNONYMS.get(name, ()), name)
    }
    found = {
        name: spellings.get(_spelling(name)) or spellings.get(_initials(name)) for name in given
    }
    return {name: meaning for name, meaning in found.items() if meaning}


def _spelling(text: str) -> tuple[str, ...]:
    return tuple(sorted(words(text.lower().replace("tumour", "tumor"))))


def _initials(text: str) -> tuple[str, ...]:
    parts = words(text)
    return ("".join(part[0] for part in parts),) if len(parts) > 1 else ()
