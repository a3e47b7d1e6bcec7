import pytest

from tests import support
from tests.trees import Trees

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize("seed", range(250))
def test_a_random_expression_equals_numpy(seed):
    trees = Trees(seed)
    sizes = [
        trees.pick([1, 2, 3, 5, 9, 17, 40][: 7 - 2 * axis]) for axis in range(trees.between(0, 3))
    ]
    lazy, expected = trees.tree(tuple(trees.rng.permutation(sizes).tolist()), trees.between(1, 3))
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    support.assert_same(lazy.eval(threads=trees.pick([1, 3])), expected)
