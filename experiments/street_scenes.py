"""Writes a few of the generated test scenes as files, for `make demo` to run `predict` on.

python -m experiments.street_scenes FOLDER
"""

from pathlib import Path

import tyro
from PIL import Image

from jaxvision import data


def main(folder: Path, /, count: int = 8) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for example in data.load("synthetic", "test")[:count]:
        Image.fromarray(example.image).save(folder / f"street-{example.id}.png")


if __name__ == "__main__":
    tyro.cli(main)
