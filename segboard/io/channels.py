"""What each channel of a prediction stands for."""

from dataclasses import dataclass
from typing import Literal

from segboard.declarations import Declarations
from segboard.io.matching import words
from segboard.io.names import listing
from segboard.io.nesting import painting_order
from segboard.problems import Refused
from segboard.protocols.model import MAX_LABELS, Protocol

BACKGROUND = (("background",), ("bg",))


@dataclass(frozen=True)
class Channels:
    """How channels become a mask.

    `argmax`: a softmax, whose largest channel wins. `foreground`: a softmax for a binary protocol,
    where 1 − background above 0.5 wins. `sigmoid`: one channel for a binary protocol. `regions`:
    each channel above 0.5 paints its class, in the order of `ranks`.
    """

    rule: Literal["argmax", "foreground", "sigmoid", "regions"]
    classes: tuple[int, ...]
    ranks: tuple[int, ...] = ()

    @property
    def is_softmax(self) -> bool:
        return self.rule in ("argmax", "foreground")


def label_classes(protocol: Protocol, declarations: Declarations) -> dict[int, int]:
    """The class of each label that a prediction may hold."""
    classes = {label: index for index, label in enumerate(protocol.class_labels)}
    if unknown := sorted(set(declarations.label_map.values()) - set(classes)):
        message = (
            f"the label map leads to {listing(unknown)}, which the protocol lacks: it has "
            f"{listing(classes, 20)}. Give your label first, then the protocol's."
        )
        raise Refused.because("bad_declaration", message)
    unmapped = {0: 0} if declarations.source else classes
    return unmapped | {own: classes[label] for own, label in declarations.label_map.items()}


def _softmax_classes(count: int, protocol: Protocol, declarations: Declarations) -> tuple[int, ...]:
    """The class of each of `count` channels in label order; none if that many cannot be."""
    classes = label_classes(protocol, declarations)
    # Under a label map, a model's own labels are its channel numbers, if the map covers them.
    is_covered = count >= len(protocol.class_labels) and all(n in classes for n in range(count))
    if declarations.label_map and is_covered:
        return tuple(classes[channel] for channel in range(count))
    if count == len(protocol.class_labels):
        return tuple(classes[label] for label in protocol.class_labels)
    return ()


def _binary_classes(count: int, protocol: Protocol, declarations: Declarations) -> tuple[int, ...]:
    """0 or 1 for each of any number of channels, since a label map may move one to background."""
    classes = label_classes(protocol, declarations)
    mapped = _softmax_classes(count, protocol, declarations)
    if not mapped:
        mapped = tuple(classes.get(channel, 1) for channel in range(count))
        if lost := [own for own in declarations.label_map if own >= count and not classes[own]]:
            message = (
                f"has {count} channels, so the label map's {listing(lost)} names none of them. "
                "Map channel numbers, which start at 0."
            )
            raise Refused.because("wrong_channels", message)
    if all(mapped):
        raise Refused.because("wrong_channels", "the label map leaves no channel for background.")
    return tuple(min(its_class, 1) for its_class in mapped)


def _names_background(declared: tuple[str, ...]) -> bool:
    return any(words(name) in BACKGROUND for name in declared)


def interpret(count: int, protocol: Protocol, declarations: Declarations) -> Channels:
    declared = declarations.channels
    if declared and len(declared) != count:
        message = f"has {count} channels, but {len(declared)} are declared ({listing(declared)})."
        raise Refused.because("wrong_channels", message)
    if protocol.is_binary and count == 1:
        if _binary_classes(2, protocol, declarations) != (0, 1) or _names_background(declared):
            message = "has one channel, which must be the foreground's. Save 1 − p if it is not."
            raise Refused.because("wrong_channels", message)
        return Channels("sigmoid", (1,))
    if declared:
        return _as_declared(declared, protocol)
    # A label that no reference has is background, so its channel must not join the foreground.
    has_other_labels = protocol.labels_from == "reference" and count > len(protocol.class_labels)
    if has_other_labels and not declarations.label_map:
        message = (
            f"has {count} channels, but the reference holds only the labels "
            f"{listing(protocol.class_labels, 20)}. Give the argmax as labels, or a protocol that "
            "lists all labels."
        )
        raise Refused.because("wrong_channels", message)
    if protocol.is_binary and count <= MAX_LABELS + 1:
        return Channels("foreground", _binary_classes(count, protocol, declarations))
    if classes := _softmax_classes(count, protocol, declarations):
        return Channels("argmax", classes)
    message = (
        f"has {count} channels, but a softmax for this protocol has {len(protocol.class_names)}: "
        f"{listing(protocol.class_names, 20)}. {regions_advice(protocol)}"
    )
    raise Refused.because("wrong_channels", message)


def regions_advice(protocol: Protocol) -> str:
    # No example: one in another order than the model's would be copied, and score badly.
    return (
        "For one sigmoid a region, give --channels their names in your model's own order, "
        f"between commas. The regions are {listing(protocol.regions, 5)}."
    )


def _as_declared(declared: tuple[str, ...], protocol: Protocol) -> Channels:
    if len(set(map(words, declared))) < len(declared):
        raise Refused.because("wrong_channels", "the declared channels name one twice.")
    places = [place for place, name in enumerate(declared) if words(name) not in BACKGROUND]
    order = painting_order([declared[place] for place in places], protocol)
    classes, ranks = [0] * len(declared), [0] * len(declared)
    for rank, (index, label) in enumerate(order, start=1):
        classes[places[index]], ranks[places[index]] = protocol.class_labels.index(label), rank
    if len(places) == len(declared):
        return Channels("regions", tuple(classes), tuple(ranks))
    return Channels("foreground" if protocol.is_binary else "argmax", tuple(classes))
