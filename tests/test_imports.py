import subprocess
import sys


def loaded_by(code):
    code += "\nimport sys; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", code], text=True).split())


def test_ops_and_losses_load_nothing_heavy_and_touch_no_device():
    modules = loaded_by(
        "import jaxvision.ops, jaxvision.losses, jax._src.xla_bridge as bridge\n"
        "assert not bridge.backends_are_initialized()"
    )
    assert not modules & {"flax", "orbax", "cv2", "tensorflow_datasets", "matplotlib"}


def test_the_command_line_loads_no_jax():
    assert not loaded_by("import jaxvision.cli") & {"jax", "numpy"}
