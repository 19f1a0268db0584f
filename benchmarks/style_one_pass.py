"""A trained style network beside optimising the pixels: score and compiled time, at the run's size.

    python -m benchmarks.style_one_pass RUN PHOTOGRAPHS [--quick]

PHOTOGRAPHS, an image or a folder, should be new to the run. --quick optimises for two steps.
"""

import time
from functools import partial
from pathlib import Path

import tyro

import jaxvision
from benchmarks.style_transfer import score
from benchmarks.timing import print_header, print_row, time_calls
from jaxvision.config.style import StylizeConfig
from jaxvision.data import read_image
from jaxvision.data.io.outputs import list_images
from jaxvision.run import Run
from jaxvision.style import Stylizer
from jaxvision.style.images import resize
from jaxvision.style.recipe import StyleTraining

COLUMNS = ("plain", "one pass", "optimised", "one pass, ms", "optimising, s", "ratio")


def compare(run: Path, config: StylizeConfig, painting: str, path: str) -> None:
    stylizer = Stylizer([painting], config)
    photograph = resize(read_image(path), stylizer.shape_for(path))
    one_pass = time_calls(partial(jaxvision.load(run), photograph))
    next(stylizer.progress([photograph]))  # Compiles.
    began = time.perf_counter()
    optimised = stylizer(photograph)
    seconds = time.perf_counter() - began
    scores = [score(config, path, painting, p) for p in (photograph, one_pass.result, optimised)]
    times = f"{one_pass.seconds * 1e3:.1f}", f"{seconds:.1f}", f"{seconds / one_pass.seconds:.0f}x"
    print_row(Path(path).stem, *(f"{value:.1f}" for value in scores), *times)


def main(run: Path, photographs: str, /, quick: bool = False) -> None:
    opened = Run.open(run)
    plan = opened.read("training", StyleTraining)
    steps = 2 if quick else None
    config = StylizeConfig(**vars(plan.objective), size=plan.image_size, steps=steps)
    (painting,) = (run / name for name in plan.painting_files)
    print_header("photograph", *COLUMNS)
    for path in list_images([photographs]):
        compare(run, config, str(painting), path)


if __name__ == "__main__":
    tyro.cli(main)
