import os
import subprocess
import sys
import tempfile
import textwrap

import hypothesis
import pytest

from poolsmith.plan import pooling

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _private_kernel_cache():
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        for name in ("POOLSMITH_CACHE_DIR", "POCL_CACHE_DIR"):
            patch.setenv(name, folder)
        patch.setenv("PYOPENCL_NO_CACHE", "1")
        yield


@pytest.fixture
def python():
    """Runs a script in a new process, with `np` and `ps` imported, and returns what it printed."""

    def run(script, seconds=120, **environment):
        source = "import numpy as np, poolsmith as ps\n" + textwrap.dedent(script)
        done = subprocess.run(
            [
                sys.executable,
                "-X",
                "faulthandler",
                "-W",
                "ignore::DeprecationWarning",
                "-c",
                source,
            ],
            env=os.environ | {name: str(value) for name, value in environment.items()},
            capture_output=True,
            text=True,
            timeout=seconds,
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.strip()

    return run


@pytest.fixture(autouse=True)
def _own_kernels(request, monkeypatch):
    """Tests try many shapes once each, and would otherwise meet little but the indirect kernel."""
    if "indirect" not in request.keywords:
        monkeypatch.setattr(pooling, "provisional", lambda *_: None)
