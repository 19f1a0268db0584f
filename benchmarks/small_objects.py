"""Writes a data set of 15-pixel objects in images of 4,000 x 3,000, to train and evaluate on.

python -m benchmarks.small_objects FOLDER
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

SIZE, SIDE, OBJECTS, CLUTTER = (4000, 3000), 15, 30, 300
SPLITS = {"train": 24, "val": 4, "test": 4}
CLASSES = ("disc", "square")


def scene(rng: np.random.Generator) -> tuple[Image.Image, list[str]]:
    """Draws shapes of any colour on a mottled ground with lines, and gives their YOLO labels."""
    ground = Image.fromarray(rng.integers(50, 150, (75, 100, 3), np.uint8))
    image = ground.resize(SIZE, Image.Resampling.BICUBIC)
    pen, rows = ImageDraw.Draw(image), []
    for start in rng.uniform(0, SIZE, (CLUTTER, 2)):
        colour = tuple(rng.integers(256, size=3).tolist())
        pen.line([*start, *start + rng.normal(0, 40, 2)], colour, 3)
    for x, y in rng.integers(0, np.subtract(SIZE, SIDE), (OBJECTS, 2)):
        label, colour = rng.integers(2), rng.permutation([255, *rng.integers(256, size=2)])
        draw = (pen.ellipse, pen.rectangle)[label]
        draw([x, y, x + SIDE - 1, y + SIDE - 1], tuple(colour.tolist()))
        shares = np.array([x + SIDE / 2, y + SIDE / 2, SIDE, SIDE]) / (SIZE * 2)
        rows.append(" ".join(map(str, [label, *shares])))
    return image, rows


def write(folder: Path) -> None:
    rng = np.random.default_rng(0)
    for split, count in SPLITS.items():
        for part in ("images", "labels"):
            (folder / split / part).mkdir(parents=True)
        for index in range(count):
            image, rows = scene(rng)
            image.save(folder / split / "images" / f"{index}.jpg", quality=90)
            (folder / split / "labels" / f"{index}.txt").write_text("\n".join(rows))
    paths = "".join(f"{split}: {split}/images\n" for split in SPLITS)
    (folder / "data.yaml").write_text(f"{paths}names: [{', '.join(CLASSES)}]\n")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
