"""One binary file for each structure: which files are such, and the one mask that they make."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np

from segboard.io import names
from segboard.io.matching import (
    GENERIC_WORDS,
    MASK_WORDS,
    OUTPUT_WORDS,
    USUAL_MODALITY,
    Matcher,
    path_parts,
    words,
)
from segboard.io.nesting import label_sets, painting_order
from segboard.masks.runs import Runs
from segboard.problems import Problem, Refused
from segboard.protocols import Protocol

# The values other than 0 in a file, or None if it is no mask.
ValuesIn = Callable[[str], set[int] | None]
SAMPLE = 5
BIDS_LABEL = re.compile(r"_label-([^_]+)")


class Structure(NamedTuple):
    name: str  # a label's or a region's
    owner: str  # the file's path, less that name


@dataclass(frozen=True)
class Structures:
    files: dict[str, Structure] = field(default_factory=dict)
    unnamed: dict[str, str] = field(default_factory=dict)  # their neighbours, with the owner
    is_grouped: bool = False  # whether any case has more than one file


class StructureNames:
    """The protocol's names, in any case and order of words: `kidney_left` is `left_kidney`."""

    def __init__(self, protocol: Protocol) -> None:
        self._protocol = protocol
        own = [*protocol.regions, *protocol.labels] if protocol.labels_from == "table" else []
        bags = Counter(map(_bag, set(own)))
        self._by_words = {words(name): name for name in own}
        self._words = {word for name in self._by_words for word in name}
        self._by_bag = {_bag(name): name for name in own if bags[_bag(name)] == 1}

    def named(self, text: str) -> str | None:
        return self._by_words.get(words(text)) or self._by_bag.get(_bag(text) or ("",))

    def is_bare_name(self, file: str) -> bool:
        return self.named(names.stem(file)) is not None and not names.stem(file).isdecimal()

    def of(self, file: str) -> Structure | None:
        """From `ID/NAME`, `ID_NAME` or `NAME/ID`, where a name must have a letter."""
        *folders, stem = path_parts(file)
        inner = list(folders)
        while inner and set(words(inner[-1])) <= GENERIC_WORDS:
            del inner[-1]
        readings = [(stem, [*inner, ""])]
        readings += (
            (stem[cut.end() :], [*folders, stem[: cut.start()]])
            for cut in list(re.finditer(r"(?<=\d)[\W_]+", stem))[-4:]
        )
        readings += [(folders[-1], [*folders[:-1], stem])] if folders else []
        if label := BIDS_LABEL.search(stem):
            readings.append((label[1], [*folders, stem.replace(label[0], "")]))
        for text, owner in readings:
            if (name := self.named(text)) and not "".join(words(text)).isdecimal():
                return Structure(name, "/".join(owner))
        return None

    def beside_id(self, file: str, matcher: Matcher | None) -> Structure | None:
        """Once the ids are known, the name may stand anywhere beside one, as in `NAME_ID`."""
        if not matcher or not (case := matcher.case_of(file)):
            return None
        rest = Counter(words(names.stem(file))) - Counter(words(case))
        name = self.named(" ".join(w for w in rest.elements() if not USUAL_MODALITY.fullmatch(w)))
        return Structure(name, case) if name and not name.isdecimal() else None

    def among(
        self, files: Sequence[str], values_in: ValuesIn, matcher: Matcher | None = None
    ) -> Structures:
        """None of them, if files with such names hold whole label maps, as `ID/tumor` may."""
        likely = [f for f in files if not self._words.isdisjoint(words("/".join(path_parts(f))))]
        found = {file: its for file in likely if (its := self.of(file))}
        found = found or {file: its for file in likely if (its := self.beside_id(file, matcher))}
        folders = {_folder(file): its.owner for file, its in found.items() if _is_bare(its.owner)}
        unnamed = {
            file: folders[_folder(file)]
            for file in files
            if file not in found and _folder(file) in folders
        }
        if len(set(found.values())) > len({its.owner for its in found.values()}):
            return Structures(found, unnamed, is_grouped=True)
        has_neighbours = any(values_in(file) is not None for file in list(unnamed)[:SAMPLE])
        if not found or (self._protocol.is_binary and not has_neighbours):
            return Structures()  # under such a protocol, both readings agree
        sample = list(found)[:: len(found) // SAMPLE + 1]
        if not all(self._is_one_structure(values_in(file), found[file].name) for file in sample):
            return Structures()
        return Structures(found, unnamed, is_grouped=bool(unnamed))

    def _is_one_structure(self, values: set[int] | None, name: str) -> bool:
        own = self._protocol.labels.get(name)
        return values is not None and len(values) <= 1 and values <= {1, 255, own}


def unknown_structure(
    cases: Mapping[str, str], values_in: ValuesIn, protocol: Protocol
) -> Iterator[Problem]:
    """Masks that are all `ID/NAME` and binary hold one structure, which need not be label 1.

    `cases` has each mask's case.
    """
    stems = set(map(names.stem, cases))
    if len(stems) != 1 or protocol.is_binary or protocol.labels_from != "table":
        return
    first, name = next(iter(cases)), stems.pop()
    is_telling = any(word.isalpha() and word not in GENERIC_WORDS for word in words(name))
    is_folders = all(words(names.folder(file)) == words(case) for file, case in cases.items())
    if not (is_telling and is_folders) or set(words(cases[first])) <= set(words(name)):
        return
    sample = list(cases)[:: len(cases) // SAMPLE + 1]
    if set().union(*(values_in(file) or () for file in sample)) == {1}:
        message = (
            f"holds only 0 and 1, like one structure's file, but the protocol has no {name!a}: it "
            f"has {names.listing(protocol.labels, 20)}. Name the files after one of those, or say "
            "what 1 stands for, with --label-map 1:LABEL."
        )
        yield Problem(first, "unknown_region", message)


def _bag(text: str) -> tuple[str, ...]:
    return tuple(sorted(set(words(text)) - MASK_WORDS - OUTPUT_WORDS))


def _folder(file: str) -> str:
    return file.rpartition("/")[0]


def _is_bare(owner: str) -> bool:
    """Whether the structure's name was all of its file's."""
    return not names.stem(owner)


def binary(values: Runs) -> Runs:
    found = [value for value in values.present_classes if value]
    if len(found) > 1:
        message = (
            f"is named after one structure, but holds the labels {names.listing(found)}. "
            "Save 0 and 1, or name a file of several labels after its case alone."
        )
        raise Refused.because("several_labels", message)
    return values.binary()


def joined(
    files: Mapping[str, str],
    unnamed: Iterable[str],
    read: Callable[[str], Runs],
    protocol: Protocol,
) -> tuple[Runs, list[str]]:
    """The mask, in classes, and notes. `read` gives the `binary` of each structure's file."""
    labels = dict(zip(files, label_sets(list(files), protocol), strict=True))
    given = sorted(files, key=lambda name: max(labels[name]))
    covered = {label for name in given for label in labels[name]}
    absent = [name for name, label in protocol.labels.items() if label not in covered]
    if absent and (strangers := list(islice(unnamed, 200))):
        message = (
            f"has no file for {names.listing(absent)} beside it, while the protocol has no name "
            f"like {names.listing(map(names.stem, strangers), 200)}. Rename those, or remove them."
        )
        raise Refused.because("unknown_region", message, files[given[0]])
    notes = ["each structure was taken from the file that has its name"]
    notes += [f"having no file, and taken as empty: {names.listing(absent)}"] if absent else []

    classes = np.array(protocol.class_labels)
    mask, owners = None, [frozenset[int]()] * len(classes)
    overlaps: list[str] = []
    for place, label in painting_order(given, protocol):
        name, its_class = given[place], protocol.class_labels.index(label)
        structure = read(files[name])
        mask = mask or Runs.empty(structure.shape)
        under = np.flatnonzero(mask.confusion(structure, len(classes), 2)[1:, 1]) + 1
        overlaps += (
            f"{name} over {protocol.class_names[other]}"
            for other in under
            if not owners[other].issuperset(labels[name])
        )
        table = np.stack([np.arange(len(classes)), np.full(len(classes), its_class)], axis=1)
        mask, owners[its_class] = mask.combined(structure, table.astype(np.uint16)), labels[name]
    if overlaps:
        notes.append(f"where structures overlap, the higher label won: {names.listing(overlaps)}")
    assert mask is not None
    return mask, notes
