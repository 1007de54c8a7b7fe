"""Pin dscan's requirements at the lowest versions that pyproject.toml allows, or check them.

`pins` prints constraints.txt with each requirement lowered to its floor. `check` fails unless the
running Python has exactly those floors.
"""

import sys
import tomllib
from importlib.metadata import version
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

ROOT = Path(__file__).parents[1]


def read_floors() -> dict[str, Version]:
    """Return the lowest version of each dependency, and of the extras that `test` includes."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    lines = list(project["dependencies"])
    for tool in map(Requirement, extras["test"]):
        if tool.name == project["name"]:
            for extra in tool.extras:
                lines += extras[extra]
    floors = {}
    for requirement in map(Requirement, lines):
        if requirement.marker and not requirement.marker.evaluate():
            continue
        bounds = [bound.version for bound in requirement.specifier if bound.operator == ">="]
        if not bounds:
            sys.exit(f"{requirement} has no lowest version. Give it one in pyproject.toml.")
        floors[canonicalize_name(requirement.name)] = Version(bounds[0])
    return floors


def print_pins() -> None:
    """Print the pins of constraints.txt, with the floors in place of the newer versions."""
    pins = {}
    for line in (ROOT / "constraints.txt").read_text().splitlines():
        if not line.startswith("#"):
            name, pinned = line.split("==")
            pins[canonicalize_name(name)] = Version(pinned)
    for name, pinned in (pins | read_floors()).items():
        print(f"{name}=={pinned}")


def check_installed() -> None:
    """Exit with an error if a requirement is installed at another version than its floor."""
    for name, floor in read_floors().items():
        if Version(version(name)) != floor:
            sys.exit(f"{name} is installed at {version(name)}, but its lowest version is {floor}.")


if __name__ == "__main__":
    {"pins": print_pins, "check": check_installed}[sys.argv[1]]()
