"""Prints each requirement that users can install, pinned to its floor.

A resolver asked for the lowest versions would pass over a floor that has no wheel, and so hide it.
"""

import re
import sys
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
extras = [listed for name, listed in project["optional-dependencies"].items() if name not in ("all", "dev", "peers")]
held = re.findall(r"^([\w-]+)==", Path("constraints-dev.txt").read_text(encoding="utf-8"), re.MULTILINE)

for requirement in sorted(set(project["dependencies"]).union(*extras)):
    name, has_floor, _ = requirement.partition(">=")
    if not has_floor:
        sys.exit(f"{requirement} has no floor in pyproject.toml")
    if name not in held:
        print(requirement.replace(">=", "=="))
