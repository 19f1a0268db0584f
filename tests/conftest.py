import gc
import os
from pathlib import Path

import jax
import pytest
from hypothesis import settings

# Four devices for the tests of pmap. Commands started by a test get the machine's one.
jax.config.update("jax_num_cpu_devices", 4)
# JAXVISION_TEST_DEVICE=cuda runs the tests on the GPU, where products would round their inputs.
DEVICE = os.getenv("JAXVISION_TEST_DEVICE", "cpu")
jax.config.update("jax_platforms", DEVICE)
if DEVICE != "cpu":
    jax.config.update("jax_default_matmul_precision", "highest")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Commands share the GPU.
# Most tests compile for longer than they run, and so do the commands that they start.
QUICK_COMPILING = {"JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}
if DEVICE == "cpu":
    os.environ.update(QUICK_COMPILING)
    jax.config.update("jax_disable_most_optimizations", True)
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)
gc.set_threshold(200_000)  # As the program does.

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
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    folder = os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(shared / "compiled"))
    jax.config.update("jax_compilation_cache_dir", folder)


@pytest.fixture(scope="session")
def users_environment():
    """For a command that is to compile as it does outside the tests."""
    return {name: value for name, value in os.environ.items() if name not in QUICK_COMPILING}


@pytest.fixture(scope="module")
def accelerator():
    """Makes `backend` answer as on a GPU, so that a CPU runs the accelerator's code."""
    from jaxvision import backend

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(backend, "platform", lambda: "gpu")
        jax.clear_caches()  # Traces hold the choices that were made for the device.
        yield
    jax.clear_caches()


@pytest.fixture
def compilations():
    """A list that grows whenever JAX compiles, or takes code from its cache."""
    noted = []

    def note(event, seconds, **about):
        if event.endswith("backend_compile_duration"):
            noted.append(about)

    jax.monitoring.register_event_duration_secs_listener(note)
    yield noted
    jax.monitoring.unregister_event_duration_listener(note)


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
    from array_record.python.array_record_module import ArrayRecordWriter

    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)
    monkeypatch.setattr(tfds.core.constants, "DATA_DIR", str(tmp_path / "tfds"))

    def build(name, features, splits):
        folder, version = tmp_path / "tfds" / name / "1.0.0", tfds.core.Version("1.0.0")
        folder.mkdir(parents=True)
        identity = tfds.core.DatasetIdentity(name, version, str(folder), module_name=name)
        info = tfds.core.DatasetInfo(
            builder=identity, features=tfds.features.FeaturesDict(features)
        )
        info.set_file_format("array_record")
        written = []
        for split, rows in splits.items():
            writer = ArrayRecordWriter(f"{folder}/{name}-{split}.array_record-00000-of-00001")
            for row in rows:
                writer.write(info.features.serialize_example(row))
            writer.close()
            written.append(tfds.core.SplitInfo(split, [len(rows)], num_bytes=0))
        info.set_splits(tfds.core.SplitDict(written))
        info.write_to_directory(folder)
        return f"tfds:{name}"

    return build


@pytest.fixture(scope="module")
def adam_for_muon():
    """For tests in which compiling Muon, and running it on each of four devices, would be most."""
    import optax

    from jaxvision.training import request

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(request, "default_optimizer", lambda rate, **_: optax.adam(rate))
        yield
