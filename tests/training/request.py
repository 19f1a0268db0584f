from pathlib import Path

from jaxvision import training
from jaxvision.run import Run


def request_for(config, **parts):
    """What a task gets for a new run, with no folder behind it."""
    run = Run(folder=Path(), task=config.TASK, settings={"data": config.data})
    return training.Request(config=config, run=run, **parts)
