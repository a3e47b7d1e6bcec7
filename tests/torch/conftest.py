import pytest

from poolsmith.torch import routing


@pytest.fixture(autouse=True)
def _small_tensors_too(monkeypatch):
    monkeypatch.setattr(routing, "_SLIGHT_TAPS", 0)
    routing._if_worthwhile.cache_clear()
