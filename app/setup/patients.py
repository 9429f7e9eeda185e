"""Choosing the private cases, by whole patients."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence

from segboard.protocols import Protocol, load_protocol
from segboard.protocols.default import DEFAULT

DEFAULT_PRIVATE_SHARE = 30  # per cent


def frame_endings(cases: Sequence[str]) -> tuple[str, ...]:
    """What a protocol must say to know the patients, if ids such as `p1_frame01` share them."""
    protocol = load_protocol(DEFAULT)
    return protocol.frame_endings if len(set(map(protocol.patient_of, cases))) < len(cases) else ()


def patients(cases: Iterable[str], protocol: Protocol | None = None) -> list[list[str]]:
    """The cases of each. Frames stay together even under a protocol that does not know them."""
    rules = protocol if protocol and protocol.frame_endings else load_protocol(DEFAULT)
    grouped = defaultdict(list)
    for case in cases:
        grouped[rules.patient_of(case)].append(case)
    return list(grouped.values())


def private_cases(groups: Sequence[list[str]], share: int, seed: str) -> list[str]:
    """Those of `share` per cent of the patients: of one at least, and never of all.

    The draw follows from `seed`, so the page shows the list that will be used.
    """
    count = min(max(round(len(groups) * share / 100), 1), len(groups) - 1) if share else 0
    drawn = sorted(groups, key=lambda cases: hashlib.sha256(f"{seed}{cases[0]}".encode()).digest())
    return sorted(case for cases in drawn[:count] for case in cases)
