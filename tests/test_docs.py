import doctest
import subprocess
import sys
from pathlib import Path

import imageio.v3 as iio
import pytest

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
