"""Short 2-D outlines are measured apart from other surfaces, and must give the same values."""

import numpy as np
import pytest

import segboard
from segboard.geometry import outlines
from tests import plain

METRICS = {
    f"{name} {directions}": {"function": name, "surface": "voxel", "directions": directions}
    for name in ("hd", "hd95", "assd", "nsd")
    for directions in ("pooled", "max", "mean")
}
PROTOCOL = segboard.load_protocol({"labels": {"a": 1}, "metrics": METRICS})


@pytest.mark.parametrize("flat_axis", range(3))
def test_outlines_agree_with_shells(flat_axis, monkeypatch):
    for seed in range(40):
        rng = np.random.default_rng(seed)
        shape = tuple(np.insert(rng.integers(3, 150, 2), flat_axis, 1))
        masks = [plain.boxes(rng, shape, [1], count=3) | (rng.random(shape) < 0.002) for _ in "ab"]
        spacing, found = rng.choice([0.1, 0.5, 1, 1.3], 3), []
        for limit in (10**9, 0):
            monkeypatch.setattr(outlines, "MAX_PAIRS", limit)
            found.append(plain.flat(segboard.score_arrays(*masks, PROTOCOL, spacing=spacing)))
        assert found[0] == pytest.approx(found[1], rel=1e-12)
