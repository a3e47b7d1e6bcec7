"""Prints every dependency, extras too, pinned to its lower bound."""

import tomllib
from pathlib import Path

#: Later releases of these print warnings about the old Zarr and the old PyOpenCL that use them.
_OF_THEIR_TIME = "numcodecs<0.16", "pytools<2025"

if __name__ == "__main__":
    project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
    for group in (project["dependencies"], *project["optional-dependencies"].values()):
        for name, bound in (requirement.split(">=") for requirement in group):
            print(f"{name}=={bound}")
    print(*_OF_THEIR_TIME)
