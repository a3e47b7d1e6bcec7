import importlib.util
import os
import shutil

import pytest


@pytest.fixture
def compiler():
    if not (shutil.which("g++") and importlib.util.find_spec("hls4ml")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs g++ and the hls4ml package")
