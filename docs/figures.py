"""Draws the manual's images with the library itself, into docs/images.

    python docs/figures.py [NAME...]

Run it in the root of a clone. It uses the runs of `make demo` and of the tour in docs/ideas.md,
and trains those that are missing.

The three photographs are scikit-image's samples: coffee.jpg is CC0 by Rachel Michetti, cat.jpg is
CC0 by Stefan van der Walt, and astronaut.jpg is NASA's, in the public domain.
"""

import io
import sys
from functools import cache
from pathlib import Path
from typing import Any

import jax
import matplotlib as mpl
import numpy as np
from flax import nnx
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from PIL import Image, ImageDraw

import jaxvision
from jaxvision import config, data, faces, losses, models, ops
from jaxvision.config.style import StylizeConfig
from jaxvision.data.cartoons import draw_face
from jaxvision.models.backbones import pretrained_weights
from jaxvision.models.sliding import SlidingClassifier, flatten
from jaxvision.plots.overlays import contact_sheet, draw_points, draw_score_map
from jaxvision.style import Stylizer

IMAGES = Path(__file__).parent / "images"
SCENES = data.load("synthetic", "test")
HEIGHT, WIDTH = SCENES[0].size
STRANGERS = range(200, 240)
"""The generated people whom training never sees."""
RUNS = {
    "demo": (config.YoloConfig, {"backbone": "tiny", "epochs": 2}),
    "windows": (config.SlidingWindowConfig, {"image_size": 128, "shapes": 3, "epochs": 2}),
    "faces": (config.FacesConfig, {"epochs": 5}),
}
YELLOW, RED, BLUE, GREEN = "#ffe14d", "#e4572e", "#2e86de", "#2a9d54"


@cache
def trained(name: str) -> Any:
    kind, options = RUNS[name]
    jaxvision.train(kind(data="synthetic", out=Path("runs", name), **options))
    return jaxvision.load(Path("runs", name))


def panels(*widths: float, height: float = 2.5) -> tuple[Figure, list[Axes]]:
    """Makes a row of blank panels of these widths, in inches."""
    figure = Figure(figsize=(sum(widths), height), layout="constrained")
    row = list(figure.subplots(1, len(widths), width_ratios=widths, squeeze=False)[0])
    for panel in row:
        panel.set_axis_off()
    return figure, row


def show(panel: Axes, image: Any, title: str = "", **options: Any) -> None:
    """Shows an image in continuous pixels, as boxes have them."""
    height, width = np.shape(image)[:2]
    panel.imshow(image, extent=(0, width, height, 0), **options)
    panel.set(title=title, xlim=(0, width), ylim=(height, 0))


def outline(panel: Axes, box: Any, colour: str, width: float = 2, **options: Any) -> None:
    corner, size = box[:2], np.subtract(box[2:], box[:2])
    panel.add_patch(Rectangle(corner, *size, ec=colour, lw=width, **{"fc": "none"} | options))


def write(panel: Axes, text: str) -> None:
    panel.text(0, 0.5, text, family="monospace", va="center", transform=panel.transAxes)


def centre(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def scenes_with(*labels: int, margin: int) -> list[data.Example]:
    """Finds the scenes with just these objects, all well inside the frame."""
    inner = np.array([WIDTH, HEIGHT] * 2) - margin
    return [
        scene
        for scene in (*SCENES, *data.load("synthetic", "train"))
        if sorted(scene.labels) == list(labels)
        and ((scene.boxes > margin) & (scene.boxes < inner)).all()
    ]


@cache
def crowded_scene() -> data.Example:
    """Finds a scene in which a pedestrian and the car behind share a cell of a 3 x 3 grid."""

    def shares_a_cell(scene: data.Example) -> bool:
        first, second = scene.boxes[scene.labels < 2]
        cells = centre(scene.boxes) // [WIDTH / 3, HEIGHT / 3]
        return len(np.unique(cells, axis=0)) == 2 and ops.aligned_iou(first, second) > 0

    return next(filter(shares_a_cell, scenes_with(0, 1, 2, margin=14)))


def portraits(*pairs: tuple[int, int]) -> list[Image.Image]:
    """Draws generated faces, each given as (stranger, take)."""
    return [draw_face(STRANGERS[person], take) for person, take in pairs]


def distances(first: list, second: list) -> np.ndarray:
    embed = trained("faces")
    return np.asarray(ops.squared_distances(embed(first)[:, None], embed(second)))


def detr() -> Image.Image:
    detector, image = jaxvision.load("detr-resnet50"), data.read_image(IMAGES / "coffee.jpg")
    return detector.draw(image, detector(image))


def street_scenes() -> Image.Image:
    detector, images = trained("demo"), [s.image for s in SCENES if len(s.labels) > 2][:3]
    return contact_sheet(list(map(detector.draw, images, detector(images))))


def localization() -> Figure:
    figure, (left, left_text, right, right_text) = panels(2.7, 1.3, 2.7, 1.3, height=2.3)
    car = scenes_with(1, margin=45)[0]
    x, y, w, h = ops.convert_boxes(car.boxes[0] / ([WIDTH, HEIGHT] * 2), "xyxy", "cxcywh")
    names = ("pc", "bx", "by", "bh", "bw", "c1", "c2", "c3")
    values = ["1", *(f"{value:.2f}" for value in (x, y, h, w)), *"010"]
    show(left, car.image, "A car")
    outline(left, car.boxes[0], YELLOW)
    left.plot(*centre(car.boxes[0]), "o", color=YELLOW, mec="black")
    write(left_text, "\n".join(map("{} = {}".format, names, values)))
    show(right, scenes_with(margin=0)[0].image, "No object")
    write(right_text, "\n".join(map("{} = {}".format, names, "0???????")))
    return figure


def landmarks() -> Figure:
    figure, (left, right) = panels(2.6, 2.6, height=2.8)
    image = data.read_image(IMAGES / "astronaut.jpg")
    (face,) = jaxvision.load("sface").locate(image)
    show(left, image, "Five landmarks")
    left.plot(*face.points.T, "o", color=YELLOW, mec="black", ms=5)
    show(right, face.pixels, "The face, aligned by them")
    return figure


def cartoon_points() -> Image.Image:
    subjects = data.SubjectSplits("synthetic").read("test")[::6][:5]
    images = [subject.example.image for subject in subjects]
    drawn = [draw_points(x, s.points, at_least=128) for x, s in zip(images, subjects, strict=True)]
    return contact_sheet(drawn, columns=5)


def sliding_windows() -> Figure:
    figure, (left, right) = panels(3.2, 3.2, height=2.7)
    scene = crowded_scene()
    show(left, scene.image, "A window visits every position")
    for step in range(5):
        outline(left, np.array([6, 6, 70, 54]) + [16 * step, 0] * 2, YELLOW, alpha=(step + 1) / 5)
    left.annotate("", (200, 30), (140, 30), arrowprops={"color": YELLOW, "width": 1.5})
    scores = trained("windows").score_map(scene.image)
    show(right, draw_score_map(scene.image, scores), "The best score at each position")
    return figure


def convolutional() -> Figure:
    rngs = nnx.Rngs(0)
    network = nnx.Sequential(
        nnx.Conv(3, 16, (5, 5), padding="VALID", rngs=rngs),
        lambda x: nnx.max_pool(x, (2, 2), (2, 2)),
        flatten,
        nnx.Linear(5 * 5 * 16, 4, rngs=rngs),
    )
    image = data.read_image(crowded_scene().image, size=(28, 28))
    classifier, batch = SlidingClassifier(network, window=14), np.float32(image[None] / 255)
    figure, (left, middle, right) = panels(2.4, 2.4, 2.4, height=2.6)
    show(left, image, "28 x 28, and one window")
    outline(left, [10, 6, 24, 20], RED)
    show(middle, classifier.window_by_window(batch, 2)[0, ..., 0], "64 passes, one for each crop")
    show(right, classifier.convolutional(batch, 2)[0, ..., 0], "One convolutional pass")
    for panel in (middle, right):
        outline(panel, [5, 3, 6, 4], RED)
    return figure


def grid() -> Figure:
    figure, (left, right) = panels(3.2, 4.3, height=2.7)
    scene, anchors = crowded_scene(), np.array([[20, 50], [70, 40]])
    target, _ = ops.encode_grid(
        scene.boxes, scene.labels, anchors, image_size=scene.size, grid_size=3, num_classes=3
    )
    show(left, scene.image, "3 x 3 cells")
    left.hlines([HEIGHT / 3, 2 * HEIGHT / 3], 0, WIDTH, "white")
    left.vlines([WIDTH / 3, 2 * WIDTH / 3], 0, HEIGHT, "white")
    for box in scene.boxes:
        outline(left, box, YELLOW, 1.5)
    left.plot(*centre(scene.boxes).T, "o", color=YELLOW, mec="black", ms=5)
    lines = ["row col anchor   pc  bx   by   bh   bw   c1 c2 c3", ""]
    for row, column, anchor in np.argwhere(target[..., 0]):
        values = np.asarray(target[row, column, anchor])
        box, classes = " ".join(f"{x:.2f}" for x in values[1:5]), values[5:].astype(int)
        place = f" {row}   {column}  {('tall', 'wide')[anchor]}"
        lines.append(f"{place}     1   {box} {'  '.join(map(str, classes))}")
    write(right, "\n".join([*lines, "", "the other 15     0   ?    ?    ?    ?    ?  ?  ?"]))
    return figure


def iou() -> Figure:
    figure, row = panels(2.4, 2.4, 2.4, height=1.9)
    scene = scenes_with(1, margin=45)[0]
    truth = scene.boxes[0]
    (x, y), size = centre(truth), truth[2:] - truth[:2]
    for panel, shift in zip(row, (0.35, 0.18, 0.04), strict=True):
        guess = truth + np.tile(shift * size, 2)
        shared = [*np.maximum(truth, guess)[:2], *np.minimum(truth, guess)[2:]]
        show(panel, scene.image, f"IoU = {ops.aligned_iou(truth, guess):.2f}")
        outline(panel, shared, "none", fc="white", alpha=0.5)
        outline(panel, truth, YELLOW)
        outline(panel, guess, RED)
        panel.set(xlim=x + size[0] * np.array([-0.6, 0.95]), ylim=y + size[1] * np.array([1, -0.8]))
    return figure


def nms() -> Figure:
    figure, row = panels(3.2, 3.2, height=2.7)
    image = crowded_scene().image
    found = trained("demo")(image, score_threshold=0.15, iou_threshold=1)
    kept = np.asarray(ops.nms(found.boxes, found.scores, found.labels, max_output=10))
    parts = {"Before": found, "After": found[kept[kept >= 0]]}
    for panel, (when, part) in zip(row, parts.items(), strict=True):
        show(panel, image, f"{when}: {len(part)} boxes")
        for box, score, label, _ in part:
            outline(panel, box, (YELLOW, "white", "cyan")[label], 1.5 * score)
    return figure


def anchors() -> Figure:
    figure, (left, right) = panels(3.6, 3.2, height=2.7)
    sizes = np.asarray(ops.box_sizes(data.load("synthetic", "train").column("boxes")))
    fitted = np.asarray(ops.fit_anchors(jax.random.key(0), sizes, count=3))
    nearest = np.argmax(ops.shape_iou(sizes, fitted), axis=1)
    scene, colours = crowded_scene(), (BLUE, "limegreen", RED)
    left.set_axis_on()
    left.scatter(*sizes.T, s=3, c=np.array(colours)[nearest])
    left.plot(*fitted.T, "X", color="black", mec="white", ms=10)
    left.set(title="Training boxes, and three anchors", xlabel="width", ylabel="height")
    show(right, scene.image, "The anchors at one position")
    middle = centre(scene.boxes[scene.labels == 1][0])
    for size, colour in zip(fitted, colours, strict=True):
        outline(right, [*middle - size / 2, *middle + size / 2], colour, 3)
    right.set(xlim=middle[0] + np.array([-60, 60]), ylim=middle[1] + np.array([45, -45]))
    return figure


def proposals() -> Figure:
    figure, (left, right) = panels(3.2, 3.2, height=2.7)
    scene = crowded_scene()
    boxes = data.selective_search(scene.image)
    show(left, scene.image, f"60 of the {len(boxes)} proposals")
    for box in boxes[:60]:
        outline(left, box, YELLOW, 0.6)
    show(right, scene.image, "The best one for each object")
    for box in boxes[np.argmax(ops.box_iou(scene.boxes, boxes), axis=1)]:
        outline(right, box, YELLOW)
    return figure


def verification() -> Figure:
    figure, row = panels(1.1, 1.1, 0.6, *[1.1] * 5, height=1.7)
    query, gallery = portraits((12, 1)), portraits(*((person, 0) for person in range(10, 14)))
    (found,) = distances(query, gallery)
    for panel in (row[0], row[3]):
        show(panel, query[0], "query")
    for panel, index in zip([row[1], *row[4:]], [2, 0, 1, 2, 3], strict=True):
        show(panel, gallery[index], f"d = {found[index]:.2f}")
        if index == found.argmin():
            outline(panel, [0, 0, *gallery[index].size], GREEN, 6)
    figure.text(0.14, 0.03, "Verification, 1:1", ha="center", weight="bold")
    figure.text(0.67, 0.03, "Recognition, 1:K", ha="center", weight="bold")
    return figure


def one_shot() -> Figure:
    figure, (panel,) = panels(4.4, height=3.3)
    gallery = portraits(*((person, 0) for person in range(4, 9)))
    queries = portraits(*((person, 1) for person in (6, 4, 7)))
    table, blank = distances(queries, gallery), Image.new("RGB", gallery[0].size, "white")
    cells = [blank, *gallery, *(cell for query in queries for cell in [query, *[blank] * 5])]
    show(panel, sheet := contact_sheet(cells, columns=6), "One enrolled image of each new person")
    for (row, column), value in np.ndenumerate(table):
        place = (np.array([column, row]) + 1.5) * sheet.width / 6
        style = {"color": GREEN, "weight": "bold"} if value == table[row].min() else {}
        panel.text(*place, f"{value:.2f}", ha="center", va="center", **style)
    return figure


def triplets() -> Figure:
    figure, row = panels(*[1.4] * 4, height=2.2)
    images = portraits(*((person, take) for person in range(len(STRANGERS)) for take in (0, 1)))
    table, embeddings = distances(images, images), trained("faces")(images)
    people = np.arange(len(images)) // 2
    others = np.where(people[:, None] == people, np.nan, table)
    positives = np.arange(len(images)) ^ 1
    anchor = np.argmin(np.nanmin(others, axis=1) - table[positives].diagonal())  # The hardest.
    positive = positives[anchor]
    easy, hard = np.nanargmax(others[anchor]), np.nanargmin(others[anchor])
    show(row[0], images[anchor], "anchor\n\n")
    show(row[1], images[positive], f"positive\nd = {table[anchor, positive]:.2f}\n")
    for panel, name, index in ((row[2], "easy", easy), (row[3], "hard", hard)):
        loss = losses.triplet_loss(*embeddings[[anchor, positive, index]])
        title = f"{name} negative\nd = {table[anchor, index]:.2f}\nloss = {loss:.2f}"
        show(panel, images[index], title)
    return figure


def pair_classifier() -> Figure:
    embed, people = trained("faces"), range(2, len(STRANGERS))
    first, second = (embed(portraits(*((p, take) for p in people))) for take in (0, 1))
    a, b = np.vstack([first, first]), np.vstack([second, np.roll(second, 1, axis=0)])
    classifier = faces.fit_pair_classifier(a, b, np.arange(len(a)) < len(people))
    figure, row = panels(1.7, 2.3, 1.7, 2.3, height=1.5)
    for left, right, other in ((*row[:2], (0, 1)), (*row[2:], (1, 1))):
        pair = portraits((0, 0), other)
        embeddings = embed(pair)
        show(left, contact_sheet(pair), f"p(same) = {classifier(*embeddings):.2f}")
        right.stairs(losses.pair_features(*embeddings), fill=True, color=BLUE)
        right.set(title="|f(a) - f(b)|", ylim=(0, 0.4))
    return figure


def transfer() -> Figure:
    figure, row = panels(2.1, 2.1, 2.1, 2.1, height=1.7)
    image = data.read_image(IMAGES / "cat.jpg", size=(256, 384))
    weights = pretrained_weights("resnet18")
    backbone = models.Backbone("resnet18", frozen_stages=4, weights=weights, rngs=nnx.Rngs(0))
    show(row[0], image, "Input")
    features = backbone(np.float32(image[None]))
    for panel, stage in zip(row[1:], (0, 1, 3), strict=True):
        show(panel, features[stage][0].mean(axis=-1), f"Stage {stage + 1}", cmap="magma")
    return figure


def painting() -> Image.Image:
    """Paints short strokes along a swirling field, as a style that belongs to nobody."""
    rng, canvas = np.random.default_rng(0), Image.new("RGB", (768, 512), "#10204f")
    palette = ["#10204f", "#1d4e9e", "#3f8fd2", "#a8d8ea", "#fff3c4", "#ffc233", "#e8702a"]
    pen = ImageDraw.Draw(canvas)
    for start in rng.uniform(-20, np.add(canvas.size, 20), (5000, 2)):
        path, tone = [start], np.sin(start[0] / 110) * np.cos(start[1] / 80)
        for _ in range(6):
            x, y = path[-1] / (110, 80)
            angle = np.arctan2(np.cos(x) * np.cos(y) / 110, np.sin(x) * np.sin(y) / 80)
            path.append(path[-1] + 8 * np.array([np.cos(angle), np.sin(angle)]))
        colour = palette[int(np.clip(3 + 3 * tone + rng.normal(0.5, 0.6), 0, 6))]
        pen.line(np.ravel(path).tolist(), colour, width=7, joint="curve")
    return canvas.reduce(3)


def style() -> Figure:
    figure, (left, middle, right) = panels(2.3, 2.3, 2.3, height=1.8)
    content, strokes = IMAGES / "cat.jpg", IMAGES / "painting.jpg"
    show(left, data.read_image(content), "Content")
    show(middle, data.read_image(strokes), "Style")
    show(right, Stylizer(strokes, StylizeConfig(size=192))(content), "Generated")
    return figure


PHOTOGRAPHS = (detr, landmarks, transfer, painting, style)
DRAWINGS = (
    *(street_scenes, cartoon_points, localization, sliding_windows, convolutional, grid, iou, nms),
    *(anchors, proposals, verification, one_shot, triplets, pair_classifier),
)


def as_image(drawn: Figure | Image.Image) -> Image.Image:
    if isinstance(drawn, Image.Image):
        return drawn
    drawn.savefig(buffer := io.BytesIO(), dpi=100, bbox_inches="tight", pad_inches=0.05)
    return Image.open(buffer).convert("RGB")


def main(names: list[str]) -> None:
    mpl.rcParams |= {"font.size": 10, "axes.titlesize": 10}
    for draw in (*DRAWINGS, *PHOTOGRAPHS):
        if names and draw.__name__ not in names:
            continue
        image, path = as_image(draw()), IMAGES / draw.__name__
        if draw in PHOTOGRAPHS:
            image.save(path.with_suffix(".jpg"), quality=82, optimize=True)
        else:
            image = image.quantize(255, Image.Quantize.MAXCOVERAGE, kmeans=1)
            image.save(path.with_suffix(".png"), optimize=True)


if __name__ == "__main__":
    main(sys.argv[1:])
