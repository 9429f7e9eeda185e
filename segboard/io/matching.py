"""Which case a file belongs to."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from segboard.io import names

MASK_ENDING = re.compile(r"(?<=.)(_seg|-seg|_gt)$", re.I)
SEPARATORS = re.compile(r"[\W_]+")
KITS_NAMES = ("segmentation", "imaging")  # these need their folder even in a set of one
FRAME = re.compile(r"(.+)_frame(\d+)")
GENERIC_WORDS = frozenset(
    [
        "case",
        "id",
        "image",
        "img",
        "label",
        "labels",
        "mask",
        "masks",
        "model",
        "output",
        "out",
        "patient",
        "pred",
        "predicted",
        "prediction",
        "predictions",
        "preds",
        "result",
        "results",
        "scan",
        "seg",
        "segmentation",
        "sub",
        "subject",
        "submission",
        "trans",
        "volume",
    ]
)

Words = tuple[str, ...]


def is_marked_as_mask(file: str) -> bool:
    stem = names.stem(file)
    return bool(MASK_ENDING.search(stem)) or stem.lower() == "segmentation"


def reference_ids(files: Sequence[str]) -> dict[str, str]:
    """The case of each file that is a mask. Where some are marked as masks, the rest are scans."""
    masks = list(filter(is_marked_as_mask, files)) or files
    ids = {file: MASK_ENDING.sub("", names.stem(file)) for file in masks}
    # Two formats of one file are a duplicate, and not two folders' files of a common name.
    folders = Counter(
        case for case, _ in {(case, file.rpartition("/")[0]) for file, case in ids.items()}
    )
    return {
        file: names.folder(file) or case
        if folders[case] > 1 or case.lower() in KITS_NAMES
        else case
        for file, case in ids.items()
    }


def is_named_after(file: str, case: str) -> bool:
    """Whether the file or its folder has the id itself, so that no rule had to be stretched."""
    own = MASK_ENDING.sub("", names.stem(file)), names.stem(file), names.folder(file)
    return case.lower() in map(str.lower, own)


def words(text: str) -> Words:
    return tuple(filter(None, SEPARATORS.split(text.lower())))


class Matcher:
    """Finds a prediction's case by the first rule that gives exactly one.

    `left_out` are known ids that are not wanted, so that `a_1_b` is never taken for `a_1`.
    """

    def __init__(self, cases: Iterable[str], left_out: Iterable[str] = ()) -> None:
        self._left_out = set(left_out)
        self._exact = {case.lower(): case for case in (*self._left_out, *cases)}
        self._by_words: dict[Words, set[str]] = defaultdict(set)
        self._by_number: dict[Words, list[tuple[str, Words]]] = defaultdict(list)
        frames = defaultdict(list)
        for lower, case in self._exact.items():
            self._by_words[words(case)].add(case)
            number, telling = _number_and_telling_words(case)
            if case not in self._left_out:
                self._by_number[number].append((case, telling))
            if frame := FRAME.fullmatch(lower):
                frames[frame[1]].append((int(frame[2]), case))
        self._by_heart_phase = {
            (*words(patient), phase): {case}
            for patient, pair in frames.items()
            if len(pair) == 2
            for phase, (_, case) in zip(("ed", "es"), sorted(pair), strict=True)
        }
        self._longest = max(map(len, [*self._by_words, *self._by_heart_phase]), default=0)

    def case_of(self, file: str) -> str | None:
        stem, folder = names.stem(file), names.folder(file)
        rules = (self._same_id, self._contained_id, self._heart_phase)
        tries = [(rule, text) for rule in rules for text in (stem, folder)]
        # A file with a number of its own never takes that of a folder such as `fold_1`.
        has_number = bool(re.search(r"\d", stem))
        if has_number and all(map(str.isdecimal, self._contained_id(folder))):
            tries.remove((self._contained_id, folder))
        tries.append((self._same_number, stem if has_number else folder))
        for rule, text in tries:
            if len(cases := rule(text)) == 1:
                return None if cases <= self._left_out else cases.pop()
        return None

    def _same_id(self, text: str) -> set[str]:
        return {self._exact[text.lower()]} if text.lower() in self._exact else set()

    def _contained_id(self, text: str) -> set[str]:
        return self._contained(words(text), self._by_words)

    def _heart_phase(self, text: str) -> set[str]:
        return self._contained(words(text), self._by_heart_phase)

    def _contained(self, parts: Words, index: dict[Words, set[str]]) -> set[str]:
        """The cases whose words stand in `parts`, unless only within a longer case's."""
        cases: set[str] = set()
        reach = 0
        for start in range(len(parts) if index else 0):
            for end in range(min(len(parts), start + self._longest), max(start, reach), -1):
                if parts[start:end] in index:
                    cases |= index[parts[start:end]]
                    reach = end
                    break
        return cases

    def _same_number(self, text: str) -> set[str]:
        number, telling = _number_and_telling_words(text)
        candidates = self._by_number.get(number, []) if number else []
        return {case for case, own in candidates if own == telling or not own or not telling}


def _number_and_telling_words(text: str) -> tuple[Words, Words]:
    """`BraTS20_Training_001` has the number 1, and words that tell it from a validation case."""
    parts = words(text)
    if not any(part.isdecimal() for part in parts):
        parts = words(re.sub(r"\d+", r" \g<0> ", text))
    number = tuple(part.lstrip("0") for part in parts if part.isdecimal())
    return number, tuple(p for p in parts if not p.isdecimal() and p not in GENERIC_WORDS)
