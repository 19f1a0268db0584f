"""TensorFlow Datasets with an `image` and a `label`, where each label is a person."""

from functools import partial
from typing import Any

from jaxvision.data.boxes.formats.tfds import prepared_builder, records_of, split_names
from jaxvision.data.identities import Face, People
from jaxvision.errors import UserError


def _encoded_image(records: Any, index: int) -> bytes:
    return bytes(records[index]["image"])


def _read(builder: Any, name: str, split: str) -> People:
    records, feature, faces = records_of(builder, split), builder.info.features["label"], []
    for index in range(len(records)):
        label = records[index]["label"]
        if isinstance(label, bytes | str):
            person = label if isinstance(label, str) else label.decode(errors="replace")
        elif label >= 0:
            person = feature.int2str(int(label)) if hasattr(feature, "int2str") else str(label)
        else:
            continue  # TFDS gives -1 where a label is withheld.
        origin = f"tfds:{name} {split}: record {index}"
        faces.append(Face(person, origin, partial(_encoded_image, records, index)))
    return People(faces)


def open_name(name: str) -> dict[str, People]:
    builder = prepared_builder(name)
    if not {"image", "label"} <= set(builder.info.features.keys()):
        raise UserError(f"tfds:{name}: it has no `image` with a `label`")
    return {ours: _read(builder, name, theirs) for ours, theirs in split_names(builder).items()}
