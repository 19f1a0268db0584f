"""How many of selective search's proposals does it take to cover the objects?

    python -m experiments.proposals [--source DATA] [--seeds 0 1 2] [--image-size N] [--images N]

On two CPU cores the street scenes take about 15 s, and 300 proposals reach a recall of 0.98 at
IoU 0.5. docs/performance.md has the table. Nothing is trained: seed n takes the nth set of
`--images`.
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
    """Gives the proposals at the size that a detector would see, in the image's own pixels."""
    letterbox = data.Letterbox(example.size, (side, side))
    canvas = letterbox.paint(example.image)
    found = propose_on_canvas(canvas, letterbox, COUNTS[-1], cached_selective_search)
    return letterbox.to_original(found)


def main(
    source: str = "synthetic",
    image_size: int = 256,
    images: int = 50,
    seeds: tuple[int, ...] = (0,),
    out: Path = Path("runs/proposals.png"),
) -> None:
    train = data.load(source, "train")
    examples = [example for seed in seeds for example in train[seed * images :][:images]]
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
