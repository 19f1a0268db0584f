"""Plots of face verification: ROC curves, histograms of distances and sheets of pairs."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from jaxvision.metrics import Roc
from jaxvision.plots.charts import Chart, save_charts
from jaxvision.plots.overlays import contact_sheet

_SIDE, _CAPTION = 96, 18
_LOW_RATES = {
    "xscale": "log",
    "xlim": (0.001, 1),
    "xticks": [0.001, 0.01, 0.1, 1],
    "xticklabels": ["0.001", "0.01", "0.1", "1"],
}


def draw_roc(path: Path, curve: Roc) -> None:
    line = {f"AUC {curve.auc():.3f}": (curve.false_accepts, curve.true_accepts)}
    axes = "false-accept rate", "true-accept rate", line
    save_charts(
        path,
        Chart("ROC", *axes, {"xlim": (0, 1), "ylim": (0, 1.01)}),
        Chart("ROC at low rates", *axes, _LOW_RATES | {"ylim": (0, 1.01)}),
    )


def draw_histograms(path: Path, distances: np.ndarray, same: np.ndarray, threshold: float) -> None:
    edges, lines = np.histogram_bin_edges(distances, 40), {}
    for name, kind in (("same person", same), ("different people", ~same)):
        shares = np.histogram(distances[kind], edges)[0] / kind.sum()
        lines[name] = np.repeat(edges, 2), np.pad(np.repeat(shares, 2), 1)
    top = max(shares.max() for _, shares in lines.values())
    lines["threshold"] = np.full(2, threshold), np.array([0, top])
    save_charts(path, Chart("Distances", "squared distance", "share of pairs", lines))


def _captioned(first: np.ndarray, second: np.ndarray, caption: str) -> Image.Image:
    tile = Image.new("RGB", (2 * _SIDE, _SIDE + _CAPTION), "white")
    for place, image in enumerate((first, second)):
        tile.paste(ImageOps.pad(Image.fromarray(image), (_SIDE, _SIDE)), (place * _SIDE, _CAPTION))
    ImageDraw.Draw(tile).text((2, 2), caption, fill="black", font_size=13)
    return ImageOps.expand(tile, 4, "white")


def pair_sheet(pairs: Sequence[tuple[np.ndarray, np.ndarray, str]]) -> Image.Image:
    """Draws each pair of images side by side, under its caption."""
    return contact_sheet([_captioned(*pair) for pair in pairs])
