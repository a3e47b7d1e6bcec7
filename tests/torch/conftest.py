import pytest

from poolsmith.torch import autograd


@pytest.fixture(autouse=True)
def _small_tensors_too(monkeypatch):
    monkeypatch.setattr(autograd, "_SLIGHT_ELEMENTS", 0)
