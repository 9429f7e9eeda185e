"""The protocol of someone who names none."""

from collections.abc import Iterable

from segboard.protocols import ProtocolSource, load_protocol
from segboard.protocols.model import Crop, Protocol

DEFAULT = "default"


def protocol_or_default(
    source: ProtocolSource | None, crop: Crop = None, metrics: Iterable[str] = ()
) -> Protocol:
    """With another crop, and more metrics. Under the default, these too skip absent regions."""
    base = load_protocol(DEFAULT if source is None else source)
    protocol = base.adjusted(crop, [metrics] if isinstance(metrics, str) else metrics)
    added = protocol.metrics.keys() - base.metrics.keys()
    if protocol.name != DEFAULT or not added:
        return protocol
    document = protocol.model_dump()
    for name in added:
        if not (protocol.about[name].of_whole_case or protocol.about[name].sums):
            document["metrics"][name]["both_empty"] = "undefined"
    return Protocol.checked(document)
