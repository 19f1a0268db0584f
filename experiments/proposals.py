"""How well selective search covers the objects, against the number of proposals.

    python -m experiments.proposals [--source DATA] [--image-size N] [--images N] [--out FILE]

On two CPU cores the street scenes take about 15 s, and 300 proposals reach a recall of 0.98 at
IoU 0.5. docs/rcnn.md has the table to expect.
"""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tyro

from jaxvision import data
from jaxvision.data.proposals import cached_selective_search, propose_on_canvas
from jaxvision.metrics.proposals import proposal_coverage
from jaxvision.plots.charts import Chart, save_charts

COUNTS = (1, 10, 30, 100, 300, 1000)


def search(example: data.Example, side: int) -> np.ndarray:
    """The proposals at the size that a detector would see, in the image's own pixels."""
    letterbox = data.Letterbox(example.size, (side, side))
    canvas = letterbox.paint(example.image)
    found = propose_on_canvas(canvas, letterbox, COUNTS[-1], cached_selective_search)
    return letterbox.to_original(found)


def main(
    source: str = "synthetic",
    image_size: int = 256,
    images: int = 50,
    out: Path = Path("runs/proposals.png"),
) -> None:
    examples = data.load(source, "train")[:images]
    with ThreadPoolExecutor() as pool:
        proposals = list(pool.map(lambda example: search(example, image_size), examples))
    truth = [example.boxes[~example.crowd] for example in examples]
    loose, tight = (proposal_coverage(truth, proposals, COUNTS[-1], iou=x) for x in (0.5, 0.7))
    curves = {
        "recall at IoU 0.5": loose.recall,
        "recall at IoU 0.7": tight.recall,
        "mean best overlap": loose.mean_best_overlap,
    }
    print(f"| proposals | {' | '.join(curves)} |\n|---|---|---|---|")
    for count in COUNTS:
        print(f"| {count} |", *(f"{curve[count - 1]:.3f} |" for curve in curves.values()))
    lines = {name: (np.arange(1, COUNTS[-1] + 1), curve) for name, curve in curves.items()}
    axes = {"xscale": "log", "ylim": (0, 1.02), "xticks": COUNTS, "xticklabels": COUNTS}
    out.parent.mkdir(parents=True, exist_ok=True)
    save_charts(out, Chart("Selective search", "proposals an image", "share", lines, axes))


if __name__ == "__main__":
    tyro.cli(main)
