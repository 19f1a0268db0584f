"""What every training command takes."""

import dataclasses
import math
import re
from pathlib import Path
from typing import ClassVar, Literal

from jaxvision.errors import UserError

ClusterName = Literal["slurm", "ompi", "gcetpu", "gketpu"]
DEFAULT_SECONDS = 300.0
LAUNCH_FIELDS = ("out", "coordinator", "processes", "process_id", "cluster")
"""These fields say where a run happens and not what it is, so a resume may change them."""


def require(holds: bool, field: str, expected: str, value: object) -> None:
    if not holds:
        raise UserError(f"--{field.replace('_', '-')} must be {expected}, not {value}")


def require_positive(config: object, *fields: str) -> None:
    for field in fields:
        value = getattr(config, field)
        require(value is None or 0 < value < math.inf, field, "above 0", value)


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainConfig:
    TASK: ClassVar[str]

    data: str | None = None
    """A folder, an annotation file, "tfds:NAME" or "synthetic"."""
    out: Path
    """The run folder. The same command resumes it."""
    seconds: float | None = None
    """Wall time of the whole command. Without this or --epochs, 300."""
    epochs: int | None = None
    """Passes over the training data, in place of --seconds. Nothing then depends on the clock."""
    image_size: int | None = None
    """The long side of the network's input. Derived if not given."""
    batch_size: int | None = None
    """Images in a step, over all devices. Derived if not given."""
    learning_rate: float | None = None
    """The peak learning rate. Derived if not given."""
    weights: Path | None = None
    """A local safetensors file of the pretrained weights, in place of the download."""
    init: Path | None = None
    """A run or pretrained model of this task to fine-tune. The classes may be new."""
    seed: int = 0
    """Seeds the first weights, the order of the data and the augmentation."""
    coordinator: str | None = None
    """To train in several processes: HOST:PORT, where process 0 is to listen."""
    processes: int | None = None
    """With --coordinator: how many processes there are."""
    process_id: int | None = None
    """With --coordinator: which of them this is, from 0."""
    cluster: ClusterName | None = None
    """In place of those three: ask Slurm, Open MPI or a TPU pod for them."""

    @property
    def time_allowed(self) -> float | None:
        return None if self.epochs else self.seconds or DEFAULT_SECONDS

    @property
    def may_download_data(self) -> bool:
        return str(self.data).startswith("tfds:")

    def check(self) -> None:
        """Raises a UserError for settings that cannot work."""
        if self.seconds is not None and self.epochs is not None:
            raise UserError("give --seconds or --epochs, not both")
        require_positive(self, "seconds", "epochs", "image_size", "batch_size", "learning_rate")
        require(0 <= self.seed < 2**31, "seed", "from 0 to 2147483647", self.seed)
        self._check_processes()

    def _check_processes(self) -> None:
        address, count, index = given = self.coordinator, self.processes, self.process_id
        if given == (None, None, None):
            return
        if address is None or count is None or index is None or self.cluster:
            raise UserError("give --coordinator, --processes and --process-id, or only --cluster")
        port = re.fullmatch(r".+:([0-9]{1,5})", address)
        require(bool(port and 0 < int(port[1]) < 2**16), "coordinator", "HOST:PORT", address)
        require_positive(self, "processes")
        require(0 <= index < count, "process_id", f"from 0 to {count - 1}", index)
