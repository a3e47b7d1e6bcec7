import subprocess
import sys
from pathlib import Path


def test_the_wheel_runs_outside_the_checkout_with_no_compiler(python, tmp_path):
    install = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--quiet",
        "--no-deps",
        "--no-build-isolation",
    ]
    subprocess.run([*install, "--target", tmp_path, Path(__file__).parents[1]], check=True)
    assert (tmp_path / "poolsmith" / "py.typed").exists()
    script = "print(ps.__file__, ps.avg_pool(np.uint8([1, 2, 5, 6]), 2))"
    assert python(script, PYTHONPATH=tmp_path, PATH="") == f"{tmp_path}/poolsmith/__init__.py [2 6]"
