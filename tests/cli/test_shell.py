import subprocess
import tomllib
from pathlib import Path

from jaxvision.tasks import TASKS


def test_the_version_is_the_packages(command):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert command("--version")[:2] == (0, f"jaxvision {project['version']}\n")


def test_bash_completes_tasks(command):
    script = command("completion", "bash")[1]
    script += """
    COMP_WORDS=(jaxvision train ""); COMP_CWORD=2; COMP_LINE="jaxvision train "; COMP_POINT=16
    $(complete -p jaxvision | sed 's/.*-F \\([^ ]*\\).*/\\1/') jaxvision "" train
    printf '%s\\n' "${COMPREPLY[@]}"
    """
    offered = subprocess.run(["bash"], input=script, capture_output=True, text=True).stdout
    assert set(TASKS) <= {line.split()[0] for line in offered.splitlines()}
