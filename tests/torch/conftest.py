import pytest
import torch

from poolsmith.torch import kernels, routing


@pytest.fixture(autouse=True)
def _small_tensors_too(monkeypatch):
    monkeypatch.setattr(routing, "_SLIGHT_TAPS", 0)
    routing._if_worthwhile.cache_clear()


@pytest.fixture(autouse=True)
def _forgetful_compiler():
    """Dynamo would remember which sizes have varied, and export those as symbols in later tests."""
    yield
    torch.compiler.reset()


@pytest.fixture
def launches(monkeypatch):
    routing._calls_by_shape.cache_clear()
    made, pooled = [], kernels.pooled
    monkeypatch.setattr(kernels, "pooled", lambda *given: made.append(given) or pooled(*given))
    return made
