import os
from pathlib import Path

import jax
import pytest
from hypothesis import settings

# Four devices for the tests of pmap. Commands started by a test get the machine's one.
jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_platforms", "cpu")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets. Tests that download weights ask for it too."""
    if "JAXVISION_DATA" not in os.environ:
        pytest.skip("JAXVISION_DATA does not name the folder of real data sets")
    return Path(os.environ["JAXVISION_DATA"]).resolve()


@pytest.fixture(scope="session", autouse=True)
def compilation_cache(tmp_path_factory):
    """One cache for all tests and their commands, so that the same code compiles once."""
    base = tmp_path_factory.getbasetemp()
    folder = str((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "compiled")
    os.environ["JAX_COMPILATION_CACHE_DIR"] = folder
    jax.config.update("jax_compilation_cache_dir", folder)


@pytest.fixture
def command(capsys):
    """Runs `jaxvision ...` in this process, and gives its exit status, output and messages."""
    from jaxvision.cli import main

    def run(*arguments):
        status = 0
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def build_tfds(tmp_path, monkeypatch):
    """Writes a TFDS data set of the given features and examples where `tfds:NAME` finds it."""
    import tensorflow_datasets as tfds

    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))

    def build(name, features, splits):
        tfds.dataset_builders.store_as_tfds_dataset(
            name=name,
            version="1.0.0",
            features=tfds.features.FeaturesDict(features),
            split_datasets={split: list(enumerate(rows)) for split, rows in splits.items()},
            data_dir=tmp_path / "tfds",
            file_format="array_record",
            disable_shuffling=True,
        )
        return f"tfds:{name}"

    return build
