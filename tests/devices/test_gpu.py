"""These need an NVIDIA GPU."""

import pytest

import poolsmith as ps
from tests.devices import backends


@pytest.fixture
def torch(monkeypatch):
    return backends.TorchCuda(monkeypatch).torch


def test_work_goes_on_the_current_stream_and_can_be_captured(torch):
    x, operator = torch.randn(8, 16, 30, 30, device="cuda"), ps.Pool("max", 3, 2, 1, layout="NCHW")
    mean = ps.Pool("avg", 3, 2, 1, layout="NCHW")
    operator.grad(x, operator(x)), mean.grad(x, operator(x))
    # Capturing fails on any wait, and misses any work that is on another stream.
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = operator(x)
        operator.grad(x, y)
        spread = mean.grad(x, y)
    x.normal_()
    graph.replay()
    assert torch.equal(y, torch.nn.functional.max_pool2d(x, 3, 2, 1))
    assert torch.equal(spread, mean.grad(x, y))


def test_more_than_2_to_the_31_elements(torch):
    x = torch.zeros(3, 2**30, dtype=torch.uint8, device="cuda")
    x[2, -3] = 9
    y = ps.max_pool(x, 2, axes=1)
    assert (y[2, -2].item(), y.count_nonzero().item()) == (9, 1)
