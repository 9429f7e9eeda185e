"""Which of the known cases a file belongs to, and the words that names are made of."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache
from typing import TypeVar

from segboard.io import names

SEPARATORS = re.compile(r"[\W_]+")
# Also parts `labelsTr` and `label0001`.
LETTERS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
FRAME = re.compile(r"(.+)_frame(\d+)")
FIRST_CHANNEL = re.compile(r"(?<=\d)_0000(?![^\W_])")  # nnU-Net's, after a case's own number
BIDS_ENTITY = re.compile(r"(?<![^_/])(sub|ses|task|acq|ce|trc|rec|run|echo|hemi)-([a-z0-9]+)")
USUAL_MODALITY = re.compile(
    r"t[12](w|n|c|ce|gd|f|star)?|flair|pdw?|dwi|adc|swi|tof|mr[ia]?|ct(a|res)?|ncct|pe?t|suv", re.I
)
MAX_FOLDERS = 16


def _word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


MASK_WORDS = _word_set(
    "annotation annotations aseg dseg groundtruth gt label labelmap labels mask masks msk seg segm "
    "segmentation segmentations segs truth"
)
OUTPUT_WORDS = _word_set(
    "model out output pred predicted prediction predictions preds result results submission trans"
)
SCAN_WORDS = _word_set("image images imaging img scan scans volume volumes")
GENERIC_WORDS = MASK_WORDS | OUTPUT_WORDS | SCAN_WORDS | _word_set("case id patient sub subject")

Words = tuple[str, ...]
Rule = Callable[[str], set[str]]
Key = TypeVar("Key")
Item = TypeVar("Item")


def composed(text: str) -> str:
    """macOS may store an accent as a letter and a combining mark."""
    return unicodedata.normalize("NFC", text)


def folded(text: str) -> str:
    """The form in which two names are compared."""
    return composed(text).lower()


@lru_cache(maxsize=64)  # several rules in a row ask about one name
def words(text: str) -> Words:
    return tuple(filter(None, SEPARATORS.split(folded(text))))


def count_words(text: str, wanted: frozenset[str]) -> int:
    return sum(word.lower() in wanted for word in LETTERS.findall(text))


def path_parts(file: str) -> list[str]:
    """The folders, outermost first, and then the name without its format's ending."""
    return [*file.split("/")[-MAX_FOLDERS - 1 : -1], names.stem(file)]


def is_named_after(file: str, case: str) -> bool:
    """Whether the file or a folder has the id itself, so that no rule had to be stretched."""
    if (stem := names.stem(file)) == case:
        return True
    own = {words(part) for part in path_parts(file)} | {_core(stem)}
    return words(case) in own


class Matcher:
    """Finds a prediction's case by the first rule that gives exactly one.

    `left_out` are known ids that are not wanted, so that `a_1_b` is never taken for `a_1`.
    """

    def __init__(self, cases: Iterable[str], left_out: Iterable[str] = ()) -> None:
        self._left_out = set(left_out)
        self._exact = {folded(case): case for case in (*self._left_out, *cases)}

    # Most files are named exactly as their cases, so the other indexes are built when needed.
    @cached_property
    def _by_words(self) -> dict[Words, set[str]]:
        return _grouped((words(case), case) for case in self._exact.values())

    @cached_property
    def _by_core(self) -> dict[Words, set[str]]:
        cores = ((_core(_without_channel(case)), case) for case in self._exact.values())
        return _grouped((core, case) for core, case in cores if not all(map(str.isdecimal, core)))

    @cached_property
    def _by_number(self) -> dict[Words, set[tuple[str, Words]]]:
        return _grouped(
            (number, (case, telling))
            for case in set(self._exact.values()) - self._left_out
            for number, telling in map(_number_and_words, {case, _without_channel(case)})
        )

    @cached_property
    def _by_subject(self) -> dict[str, dict[str, dict[str, str]]]:
        by_subject: dict[str, dict[str, dict[str, str]]] = defaultdict(dict)
        for lower, case in self._exact.items():
            if "sub" in (entities := dict(BIDS_ENTITY.findall(lower))):
                by_subject[entities["sub"]][case] = entities
        return by_subject

    @cached_property
    def _by_heart_phase(self) -> dict[Words, set[str]]:
        named = ((FRAME.fullmatch(lower), case) for lower, case in self._exact.items())
        frames = _grouped((frame[1], (int(frame[2]), case)) for frame, case in named if frame)
        return {
            (*words(patient), phase): {case}
            for patient, pair in frames.items()
            if len(pair) == 2
            for phase, (_, case) in zip(("ed", "es"), sorted(pair), strict=True)
        }

    @cached_property
    def _longest(self) -> int:
        return max(map(len, [*self._by_words, *self._by_heart_phase]), default=0)

    def case_of(self, file: str, *, by_number: bool = True) -> str | None:
        """Without `by_number`, only a path that spells out the id will do."""
        stem, *folders = reversed(path_parts(file))
        if case := self._exact.get(folded(stem)):  # the first rule, without preparing the others
            return None if case in self._left_out else case
        folder, path = names.folder(file), "/".join(path_parts(file))
        rules = (self._same_id, self._contained_id, self._heart_phase)
        tries: list[tuple[Rule, str]] = [(rule, text) for rule in rules for text in (stem, folder)]
        further = [(self._contained_id, text) for text in (*folders[1:], path)]
        # A file with a number of its own never takes that of a folder such as `fold_1`.
        has_number = bool(re.search(r"\d", stem))
        if has_number and all(map(str.isdecimal, self._contained_id(folder))):
            tries.remove((self._contained_id, folder))
        if has_number and all(map(str.isdecimal, self._contained_id(path))):
            further = []
        tries += [*further, (self._same_entities, path)]
        tries += ((self._contained_core, text) for text in (stem, path))
        if by_number:
            numbered = stem if has_number else next(filter(re.compile(r"\d").search, folders), "")
            tries.append((self._same_number, numbered))
        for rule, text in tries:
            if len(cases := rule(text)) == 1:
                return None if cases <= self._left_out else cases.pop()
        return None

    def is_id(self, name: str) -> bool:
        return _core(name) in self._by_core or words(name) in self._by_words

    def _same_id(self, text: str) -> set[str]:
        return {self._exact[folded(text)]} if folded(text) in self._exact else set()

    def _contained_id(self, text: str) -> set[str]:
        return self._contained(words(text), self._by_words)

    def _contained_core(self, text: str) -> set[str]:
        return self._contained(words(text), self._by_core)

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

    def _same_entities(self, text: str) -> set[str]:
        """The subject's cases that differ in no BIDS entity which both names have."""
        given = dict(BIDS_ENTITY.findall(folded(text)))
        return {
            case
            for case, own in self._by_subject.get(given.get("sub", ""), {}).items()
            if all(own.get(entity, value) == value for entity, value in given.items())
        }

    def _same_number(self, text: str) -> set[str]:
        # In img0001_0000 the zeros are a channel, but in BraTS20_0001 the 1 is the case.
        is_channel = re.search(r"\d{3}_0000(?!\d)", text)
        readings = [_without_channel(text)] if is_channel else [text, _without_channel(text)]
        for number, telling in map(_number_and_words, readings):
            candidates = self._by_number.get(number, set()) if number else set()
            if cases := {
                case for case, own in candidates if own == telling or not (own and telling)
            }:
                return cases
        return set()


def _grouped(pairs: Iterable[tuple[Key, Item]]) -> dict[Key, set[Item]]:
    groups = defaultdict(set)
    for key, item in pairs:
        groups[key].add(item)
    return groups


def _without_channel(text: str) -> str:
    return FIRST_CHANNEL.sub("", text)


def _core(text: str) -> Words:
    """Its words, less those at either end that only say that it is a mask."""
    parts = list(words(text))
    for end in (-1, 0):
        while parts and parts[end] in MASK_WORDS:
            del parts[end]
    return tuple(parts)


def _number_and_words(text: str) -> tuple[Words, Words]:
    """`BraTS20_Training_001` has the number 1, and words that tell it from a validation case."""
    parts = words(text)
    if not any(part.isdecimal() for part in parts):
        parts = words(re.sub(r"\d+", r" \g<0> ", text))
    number = tuple(part.lstrip("0") for part in parts if part.isdecimal())
    return number, tuple(p for p in parts if not p.isdecimal() and p not in GENERIC_WORDS)
