import pytest

from tests import support


@pytest.fixture
def compiler():
    support.require(programs=["g++"], packages=["hls4ml"])
