"""How accelerators get their batches and share a predictor's, with four CPU devices for them."""

from unittest.mock import Mock

import chex
import grain
import jax
import numpy as np
import pytest
from flax import nnx

from jaxvision import backend, data
from jaxvision.data import batches as batching
from jaxvision.data.shares import in_parts
from jaxvision.inference import Predictor, Prepared
from jaxvision.run import Run
from jaxvision.training import feeding, recipe
from jaxvision.training.checkpoints import read_arrays, saved
from tests.training import toy, toy_task

pytestmark = pytest.mark.usefixtures("accelerator")
NO_MEMORY = "RESOURCE_EXHAUSTED: Out of memory while trying to allocate 9 bytes.\nBuffers: ..."


class Counted(list):
    readings = 0

    def __getitem__(self, index):
        self.readings += 1
        return super().__getitem__(index)


@pytest.mark.parametrize(("device_bytes", "stays"), [(1e9, True), (1e3, False)])
def test_batches_come_placed_and_a_small_set_is_read_once(monkeypatch, device_bytes, stays):
    monkeypatch.setattr(backend, "device_bytes", lambda: device_bytes)
    examples = Counted({"x": row} for row in toy.EXAMPLES)
    batches = data.shuffled_batches(examples, 8, seed=0)
    fed = [batch for _, batch in zip(range(30), feeding.feed(batches, 5), strict=False)]
    assert (examples.readings < 30) == stays
    chex.assert_trees_all_equal(fed, [batches[index] for index in range(5, 35)])
    assert [len(shard.data) for shard in fed[0]["x"].addressable_shards] == [2] * 4


def test_a_finite_stream_loses_no_batch():
    batches = grain.MapDataset.range(3).map(lambda index: np.full(4, index))
    assert [int(batch[0]) for batch in feeding.feed(batches)] == [0, 1, 2]


def test_input_follows_the_cores_and_the_memory(monkeypatch):
    monkeypatch.setattr(backend, "usable_cores", lambda: 96)
    monkeypatch.setattr(backend, "host_bytes", lambda: 400 << 30)
    assert batching.cache_size() == 100 << 30
    assert [batching.count_readers(size << 20) for size in (1, 4096, 1 << 20)] == [96, 10, 2]


def test_the_parts_of_batches_follow_one_another():
    whole = data.shuffled_batches(toy.EXAMPLES, 8, seed=0)
    for batches in (whole, whole.map(np.copy)):
        parts = in_parts(batches, 4)
        np.testing.assert_array_equal(np.vstack([parts[i] for i in range(12, 16)]), whole[3])


@pytest.fixture
def room_for(monkeypatch):
    """Makes the step run out of memory on batches above a size."""

    def limit(most):
        def make_step(*arguments, **options):
            def step(state, batch):
                if len(batch) > most:
                    raise jax.errors.JaxRuntimeError(NO_MEMORY)
                return real(state, batch)

            real = toy.training.make_step(*arguments, **options)
            return step

        monkeypatch.setattr(recipe, "make_step", make_step)

    return limit


def test_a_derived_batch_shrinks_and_stays_so(tmp_path, train_toy, room_for, monkeypatch):
    room_for(4)
    status, _, said = train_toy("--out", tmp_path / "whole", "--epochs", 2)
    assert (status, "each step takes 4" in said, Run.open(tmp_path / "whole").steps) == (0, 1, 40)
    with monkeypatch.context() as patch:
        patch.setenv("TOY_STEP", "10"), patch.setenv("TOY_SIGNAL", "SIGINT")
        assert train_toy("--out", tmp_path / "parts", "--epochs", 2)[0] == 130
    room_for(100)
    assert train_toy("--out", tmp_path / "parts", "--epochs", 2)[0] == 0
    ends = (read_arrays(saved(tmp_path / name, "latest")[0]) for name in ("whole", "parts"))
    chex.assert_trees_all_equal(*ends)


@pytest.mark.parametrize(("most", "options"), [(4, ("--batch-size", 8)), (2, ())])
def test_the_remedy_for_too_little_memory_is_taken(tmp_path, train_toy, room_for, most, options):
    room_for(most)
    status, _, said = train_toy("--out", tmp_path, "--epochs", 1, *options)
    assert (status, "ran out of memory" in said) == (2, True)
    room_for(8)
    assert train_toy("--out", tmp_path, "--epochs", 1, "--batch-size", 4)[0] == 0


@pytest.mark.parametrize("message", [NO_MEMORY, "NCCL operation failed: /dev/shm is too small"])
def test_a_later_failure_keeps_its_cause(tmp_path, train_toy, monkeypatch, message):
    def measure(model):
        raise jax.errors.JaxRuntimeError(message)

    monkeypatch.setattr(toy_task, "measure", measure)
    if message == NO_MEMORY:
        status, _, said = train_toy("--out", tmp_path, "--epochs", 1)
        assert status == 2 and said.endswith("allocate 9 bytes.)\n")
    else:
        with pytest.raises(jax.errors.JaxRuntimeError, match="/dev/shm"):
            train_toy("--out", tmp_path, "--epochs", 1)


@pytest.mark.parametrize(("capability", "dtype"), [("7.5", "float32"), ("10.0", "bfloat16")])
def test_only_gpus_that_have_bfloat16_compute_in_it(monkeypatch, capability, dtype):
    device = Mock(compute_capability=capability, client=Mock(platform_version="cuda 12090"))
    monkeypatch.setattr(jax, "local_devices", lambda: [device])
    assert np.dtype(backend.compute_dtype()).name == dtype


class Linear(Predictor):
    def prepare(self, image):
        return Prepared(image)


def test_a_predictor_uses_every_device_with_equal_results():
    model, places = nnx.Linear(3, 2, rngs=nnx.Rngs(0)), []
    predictor = Linear(model, lambda _, model, inputs: model(inputs), batch_size=3)
    program = predictor.program

    def noting(*arguments):
        places.extend((outputs := program(*arguments)).devices())
        return outputs

    predictor.program = noting
    np.testing.assert_allclose(predictor(list(toy.EXAMPLES)), model(toy.EXAMPLES), atol=1e-6)
    assert len(places) == 7 and set(places) == set(jax.devices())
