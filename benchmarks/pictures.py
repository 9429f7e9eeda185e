"""Many small pictures, on one core: python -m benchmarks.pictures"""

import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import segboard
from benchmarks.harness import ms, print_table, side_by_side, times, use_one_core

PAIRS, SIDE = 10_000, 256


def write_discs(folder: Path, rng: np.random.Generator) -> None:
    folder.mkdir()
    distances = np.hypot(*np.mgrid[:SIDE, :SIDE] - SIDE / 2)
    for number in range(PAIRS):
        disc = np.roll(distances < rng.uniform(40, 100), rng.integers(-20, 20, 2), (0, 1))
        Image.fromarray(np.uint8(disc) * 255).save(folder / f"ISIC_{number:07}.png")


def main() -> None:
    use_one_core()
    with tempfile.TemporaryDirectory() as name:
        sides, rng = [Path(name, "reference"), Path(name, "prediction")], np.random.default_rng(0)
        for side in sides:
            write_discs(side, rng)
        files = list(Path(name).glob("*/*.png"))
        contenders = {
            "Pillow": lambda: sum(np.asarray(Image.open(file)).size for file in files),
            "segboard": lambda: segboard.score(*sides, "isic2018", jobs=1),
        }
        pillow, ours = side_by_side(contenders, rounds=2).values()
    row = [f"{PAIRS:,} pairs of {SIDE}×{SIDE}", ms(pillow), ms(ours), times(ours / pillow)]
    print_table(["synthetic PNG, ms", "Pillow's decoding", "`isic2018`", "ratio"], [row])


if __name__ == "__main__":
    main()
