"""TensorFlow Datasets with boxes, read without TensorFlow."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from jaxvision.data.boxes import Dataset, Example
from jaxvision.data.io.folders import split_named_in
from jaxvision.data.io.images import image_size
from jaxvision.data.splits import NoLabelsError, Source, lazily
from jaxvision.errors import UserError


def prepared_builder(name: str, check: Callable[[Any, str], object]) -> Any:
    """Returns a data set's TFDS builder, with its files ready for random access.

    `check` is given the builder and the name before anything is downloaded, and may refuse them.
    """
    import tensorflow_datasets as tfds  # Slow to import, and only this source needs it.

    try:
        builder = tfds.builder(name)
        check(builder, name)
        if not builder.is_prepared():
            builder = tfds.builder(name, file_format="array_record")
            builder.download_and_prepare()
    except UserError:
        raise
    except ImportError as error:
        raise UserError(
            f"tfds:{name}: preparing it needs {error.name or 'another package'}; "
            "for TensorFlow, install jaxvision's `tensorflow` extra"
        ) from None
    except Exception as error:  # Each builder runs code of its own, which may raise anything.
        raise UserError(f"tfds:{name}: {str(error).strip().splitlines()[0]}") from error
    if builder.info.file_format == tfds.core.FileFormat.TFRECORD:
        raise UserError(
            f"tfds:{name}: {builder.data_dir} holds TFRecord files, which allow no random access; "
            "prepare it with `tfds build --file_format=array_record`"
        )
    return builder


def records_of(builder: Any, split: str) -> Any:
    """Opens the records of a split, with each image still encoded."""
    import tensorflow_datasets as tfds

    return builder.as_data_source(split, decoders={"image": tfds.decode.SkipDecoding()})


def keys_of(feature: Any) -> set[str]:
    return set(feature.keys()) if hasattr(feature, "keys") else set()


def _label_key(builder: Any, name: str) -> str:
    features = builder.info.features
    objects = keys_of(features["objects"]) if {"image", "objects"} <= keys_of(features) else set()
    key = next((key for key in ("label", "type") if key in objects), None)
    if key is None or "bbox" not in objects:
        raise NoLabelsError(f"tfds:{name}: it has no `image` with `objects` of `bbox` and `label`")
    return key


def _read_example(
    records: Any, index: int, origin: str, label_key: str, from_below: bool
) -> Example:
    record = records[index]
    objects, (height, width) = record["objects"], image_size(bytes(record["image"]))
    top, left, bottom, right = np.reshape(objects["bbox"], (-1, 4)).T.astype(np.float64)
    if from_below:
        top, bottom = 1 - bottom, 1 - top
    flags = {
        flag: objects[f"is_{flag}"] for flag in ("difficult", "crowd") if f"is_{flag}" in objects
    }
    return Example.of(
        id=int(record.get("image/id", index)),
        origin=f"{origin}: record {index}",
        locate=lambda: bytes(records[index]["image"]),
        size=(height, width),
        boxes=np.stack([left * width, top * height, right * width, bottom * height], axis=1),
        labels=objects[label_key],
        **flags,
        **({"areas": np.asarray(objects["area"], np.float64)} if "area" in objects else {}),
    )


def _read(builder: Any, name: str, split: str) -> Dataset:
    records, key = records_of(builder, split), _label_key(builder, name)
    from_below = builder.name == "kitti"  # Its builder measures y from the bottom edge.
    origin = f"tfds:{name} {split}"
    examples = [_read_example(records, i, origin, key, from_below) for i in range(len(records))]
    return Dataset(examples, list(builder.info.features["objects"][key].names))


def split_names(builder: Any) -> dict[str, str]:
    """Maps our name of each split to the builder's."""
    return {(s.isalpha() and split_named_in(s)) or s: s for s in map(str, builder.info.splits)}


def open_name(name: str) -> Source:
    builder = prepared_builder(name, _label_key)
    splits = lazily(partial(_read, builder, name), split_names(builder))
    return Source("tfds", splits, declares_classes=True)
