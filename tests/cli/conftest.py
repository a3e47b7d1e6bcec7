import sys

import pytest

from poolsmith import cli


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs the command in a folder of its own, and gives its error, if any."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        monkeypatch.setattr(
            sys,
            "argv",
            ["poolsmith", "run", *arguments[:2], "--op=max", "--kernel=3", *arguments[2:]],
        )
        with pytest.raises(SystemExit) as stop:
            cli.main()
        assert not list(tmp_path.glob(".*"))
        return stop.value.code

    return call
