import doctest
import subprocess
import sys
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest
import zarr

from tests.devices import backends

ROOT = Path(__file__).parents[1]
PAGES = (
    "semantics",
    "operators",
    "expressions",
    "reducers",
    "quantization",
    "sparse",
    "hls4ml",
    "devices",
    "onnx",
    "export",
    "torch",
    "image",
    "dask",
)


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in PAGES)])
def test_examples_give_what_they_show(page, monkeypatch):
    if "devices" in page:
        backends.OpenCL(monkeypatch)
    text = (ROOT / page).read_text().replace("```", "\n")
    examples = doctest.DocTestParser().get_doctest(text, {}, page, page, 0)
    failed, attempted = doctest.DocTestRunner().run(examples)
    assert attempted
    assert not failed


def test_demo_writes_a_picture(tmp_path):
    command = [sys.executable, ROOT / "examples" / "photo.py", tmp_path / "out.png"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "NumPy" in printed
    assert iio.imread(tmp_path / "out.png").std() > 20


def test_the_detector_example_writes_a_plot_and_a_design(tmp_path):
    command = [sys.executable, ROOT / "examples" / "neutrino.py", tmp_path]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "Dropped by the budget" in printed
    assert iio.imread(tmp_path / "neutrino.png").std() > 10
    assert (tmp_path / "sparse_pool_tb.cpp").exists()


def test_the_commands_shown_run(tmp_path):
    iio.imwrite(tmp_path / "photo.jpg", np.zeros((40, 60, 3), np.uint8))
    np.save(tmp_path / "features.npy", np.zeros((2, 3, 8, 8), np.float32))
    zarr.create_array(tmp_path / "volume.zarr", data=np.zeros((9, 9, 9), np.uint16))
    shown = (ROOT / "docs" / "command-line.md").read_text().split("```sh\n")[1].split("```")[0]
    for line in shown.splitlines():
        subprocess.run([sys.executable, "-m", *line.split()], cwd=tmp_path, check=True)
    assert iio.imread(tmp_path / "small.png").shape == (10, 15, 3)
