"""Turn named, overlapping regions into labels."""

from collections.abc import Sequence
from itertools import permutations

from segboard.io.matching import words
from segboard.io.names import listing
from segboard.problems import Refused
from segboard.protocols import Protocol

# Independent sigmoids let an inner region stand out of the outer one a little.
MAX_INNER_RATIO = 1.2


def painting_order(given: Sequence[str], protocol: Protocol) -> list[tuple[int, int]]:
    """Each name's place in `given` and the label that it paints, outermost region first.

    A region paints a label of its own that no smaller one among `given` has: with KiTS's three,
    `masses` paints cyst, because `tumor` is painted over it.
    """
    sets = label_sets(given, protocol)
    order = []
    for place in sorted(range(len(sets)), key=lambda place: -len(sets[place])):
        own = sets[place].difference(*(inner for inner in sets if inner < sets[place]))
        splitting = [
            name
            for name, labels in protocol.regions.items()
            if own & set(labels) and own - set(labels)
        ]
        if splitting:
            message = (
                f"has the region {given[place]!r} but does not say which part of it is "
                f"{splitting[0]!r}. Add that region, or save labels."
            )
            raise Refused.because("unknown_region", message)
        order.append((place, min(own or sets[place])))
    return order


def order_notes(given: Sequence[str], voxels: Sequence[int], protocol: Protocol) -> list[str]:
    """A note where a region has more voxels than one that contains it: a sign of a wrong order."""
    regions = zip(given, label_sets(given, protocol), voxels, strict=True)
    return [
        f"the channel declared as {name} has more voxels than {outer_name}, which contains that "
        "region: check the order of the channels"
        for (name, labels, size), (outer_name, outer_labels, outer_size) in permutations(regions, 2)
        if labels < outer_labels and size > MAX_INNER_RATIO * outer_size
    ][:1]


def is_known(name: str, protocol: Protocol) -> bool:
    return words(name) in map(words, [*protocol.labels, *protocol.regions])


def label_sets(given: Sequence[str], protocol: Protocol) -> list[frozenset[int]]:
    as_labels = {words(name): frozenset([value]) for name, value in protocol.labels.items()}
    as_regions = {words(name): frozenset(values) for name, values in protocol.regions.items()}
    known = as_labels | as_regions
    if unknown := [name for name in given if words(name) not in known]:
        choices = listing(dict.fromkeys([*protocol.regions, *protocol.labels]), 200)
        message = (
            f"names {listing(map(repr, unknown))}, which the protocol lacks. "
            f"Name each after one of {choices}."
        )
        raise Refused.because("unknown_region", message)
    return [known[words(name)] for name in given]
