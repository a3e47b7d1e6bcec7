"""Prints every dependency, extras too, pinned to its lower bound."""

import tomllib
from pathlib import Path

if __name__ == "__main__":
    project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
    for group in (project["dependencies"], *project["optional-dependencies"].values()):
        for name, bound in (requirement.split(">=") for requirement in group):
            print(f"{name}=={bound}")
