import pytest

from tests.devices import backends


def _fixture(*kinds):
    @pytest.fixture(params=kinds, ids=lambda kind: kind.__name__)
    def opened(request, monkeypatch):
        return request.param(monkeypatch)

    return opened


on = _fixture(backends.Cpu, *backends.DEVICES)
device = _fixture(*backends.DEVICES)
opencl = _fixture(backends.OpenCL)
emulated = _fixture(backends.EmulatedCuda)
