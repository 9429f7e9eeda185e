"""Turn named, overlapping regions into labels."""

from collections.abc import Sequence

from segboard.io.matching import words
from segboard.io.names import listing
from segboard.problems import Refused
from segboard.protocols import Protocol


def painting_order(given: Sequence[str], protocol: Protocol) -> list[tuple[int, int]]:
    """Each name's place in `given` and the label that it paints, outermost region first.

    A region paints a label of its own that no smaller one among `given` has: with KiTS's three,
    `masses` paints cyst, because `tumor` is painted over it.
    """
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
    sets = [known[words(name)] for name in given]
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
