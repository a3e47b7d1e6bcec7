import math
from pathlib import Path

import pytest
import torch
from torch.nn import functional
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils.checkpoint import checkpoint

import poolsmith.torch as ours
from poolsmith.torch import autograd, kernels, routing
from tests import support

PREFIX = "nn.functional."
OPS = [op for op in op_db if op.name.removeprefix(PREFIX) in ours.functional.__all__]
#: torch has thousands of samples for max pooling, and each would compile.
MOST_SAMPLES = 40


def outputs(function, x, *arguments, **options):
    """The results, and the gradient of a weighted sum."""
    x = x.detach().requires_grad_(x.is_floating_point())
    results = function(x, *arguments, **options)
    y, *indices = results if isinstance(results, tuple) else [results]
    weights = (torch.arange(y.numel()) % 7 - 2).reshape(y.shape).to(y.dtype)
    return y, *indices, *(torch.autograd.grad(y, x, weights) if x.requires_grad else ())


def check(name, x, *arguments, **options):
    function = getattr(ours, name)
    found = outputs(function, x, *arguments, **options)
    # torch sums halves in halves in places, so its float32 results are the better reference.
    wide = x.float() if x.dtype in (torch.float16, torch.bfloat16) else x
    for ours_, theirs in zip(
        found, outputs(getattr(functional, name), wide, *arguments, **options), strict=True
    ):
        torch.testing.assert_close(
            ours_, theirs.to(x.dtype) if theirs.is_floating_point() else theirs, equal_nan=True
        )
        # Newer releases give the gradient of a global mean as a broadcast view.
        assert ours_.stride() == theirs.stride() or 0 in theirs.stride()
    plain = function(x.detach(), *arguments, **options)
    torch.testing.assert_close(
        plain[0] if isinstance(plain, tuple) else plain, found[0], equal_nan=True
    )


@pytest.mark.parametrize("op", OPS, ids=lambda op: f"{op.name}{op.variant_test_name}")
def test_torchs_own_samples(op, launches, monkeypatch):
    monkeypatch.setattr(autograd, "is_passing", lambda *_: False)
    name, dtypes = op.name.removeprefix(PREFIX), sorted(op.dtypes, key=str)
    for number, dtype in enumerate(dtypes):
        samples = list(op.sample_inputs("cpu", dtype))
        step = max(1, len(samples) * len(dtypes) // MOST_SAMPLES) | 1
        for sample in samples[number % step :: step]:
            check(name, sample.input, *sample.args, **sample.kwargs)
    assert launches or "unpool" in name


@pytest.mark.parametrize("op", [op for op in OPS if op.error_inputs_func], ids=lambda op: op.name)
def test_torchs_own_errors(op):
    for error in op.error_inputs("cpu"):
        sample = error.sample_input
        with pytest.raises(error.error_type, match=error.error_regex or None):
            getattr(ours, op.name.removeprefix(PREFIX))(sample.input, *sample.args, **sample.kwargs)


@pytest.mark.parametrize(
    "case", [c for c in support.REPORTED if c["api"] == "torch"], ids=lambda c: c["name"]
)
def test_reported_cases(case):
    x, function = (
        torch.from_numpy(support.as_array(case["input"], case["dtype"])),
        getattr(ours, case["op"]),
    )
    options = {name: float(v) if isinstance(v, str) else v for name, v in case["kwargs"].items()}
    if case["expected"] == "error":
        with pytest.raises((RuntimeError, ZeroDivisionError, ValueError)):
            function(x, **options)
        return
    y, *indices = function(x, **options) if "expected_indices" in case else [function(x, **options)]
    expected = torch.from_numpy(support.as_array(case["expected"], case["dtype"]))
    torch.testing.assert_close(y, expected, equal_nan=True, rtol=2e-7, atol=0)
    assert torch.equal(y.signbit() & (y == 0), expected.signbit() & (expected == 0))
    assert [each.tolist() for each in indices] == [case[k] for k in case if k == "expected_indices"]


CALLS = [
    ("max_pool2d", 3, 2, 1),
    ("max_pool2d", (2, 3), (3, 1), 1, (2, 3), True),
    ("max_pool2d", 17, 1, 8),
    ("max_pool2d_with_indices", 2),
    ("avg_pool2d", 3, 2, 1, True, False),
    ("lp_pool2d", 2, 3, 2),
    ("lp_pool2d", float("inf"), 2),
    ("adaptive_max_pool2d", (4, None)),
    ("adaptive_avg_pool2d", 4),
]


@pytest.mark.parametrize("call", CALLS, ids=str)
def test_layouts(call):
    if math.inf in call and torch.__version__ < "2.13":
        pytest.skip("this torch may have no lp_pool for p = inf")
    x = torch.randn(2, 6, 11, 10, generator=torch.manual_seed(0)).relu()
    last = x.contiguous(memory_format=torch.channels_last)
    for given in (
        x,
        x[0],
        x.transpose(2, 3),
        last,
        last[:, 1:],
        last[0],
        x[:1, :1].expand(x.shape),
    ):
        check(call[0], given, *call[1:])
    assert all(
        each.is_contiguous(memory_format=torch.channels_last)
        for each in outputs(getattr(ours, call[0]), last, *call[1:])
    )


@pytest.mark.filterwarnings("ignore:`torch.jit.script`", "ignore:There is a performance drop")
@pytest.mark.parametrize("call", CALLS, ids=str)
def test_every_kind_of_derivative(call):
    def function(x):
        return getattr(ours, call[0])(x, *call[1:])

    x = torch.rand(1, 2, 7, 9, dtype=torch.float64, generator=torch.manual_seed(0)).requires_grad_()
    assert torch.autograd.gradcheck(function, x, check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(function, x, check_batched_grad=True, fast_mode=True)
    torch.testing.assert_close(torch.vmap(function)(x), function(x))


@pytest.mark.parametrize(
    ("rank", "kind"),
    [(r, k) for r in (1, 2, 3) for k in ("max", "avg", "adaptive_max", "adaptive_avg")],
)
def test_autocast_gives_torchs_dtypes(rank, kind):
    x, name = torch.randn(1, 2, *[4] * rank).bfloat16(), f"{kind}_pool{rank}d"
    with torch.autocast("cpu"):
        for options in ({}, {"return_indices": True})[: 1 + ("max" in kind)]:
            torch.testing.assert_close(
                *(getattr(m, name)(x, 2, **options) for m in (ours, functional))
            )


def test_training_keeps_a_byte_for_each_output_and_nothing_else():
    x, saved = torch.randn(2, 3, 8, 8, requires_grad=True), []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        y = ours.max_pool2d(x, 3, 2, 1)
        ours.avg_pool2d(x, 2)
    assert [(each.dtype, each.shape) for each in saved] == [(torch.uint8, y.shape)]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_tensors_are_not_copied_and_may_change_in_place(dtype):
    x = torch.randn(1, 2, 4, 4, dtype=dtype)
    assert kernels._array(x).ctypes.data == x.data_ptr()
    ours.max_pool2d(x, 2)
    x.resize_(2, 2, 40, 40).normal_().requires_grad_()
    ours.max_pool2d(x, 2).mul_(2).sum().backward()
    assert x.grad.sum(dtype=torch.float32) == 2 * 1600


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("call", [("max_pool2d_with_indices", 5), ("avg_pool2d", 2)])
def test_results_and_gradients_can_be_resized(call, dtype, launches):
    x = torch.randn(1, 2, 10, 10, dtype=dtype)
    for result in (*outputs(getattr(ours, call[0]), x, call[1]), ours.avg_pool2d(x, 2)):
        before = result.detach().flatten().clone()
        assert torch.equal(result.detach().resize_(9999)[: len(before)], before)
    assert len(launches) == 2


@pytest.mark.parametrize("name", ["max_pool2d", "avg_pool2d"])
def test_a_gradient_that_is_to_be_differentiated_has_torchs_strides(name):
    x = torch.randn(2, 3, 6, 6).contiguous(memory_format=torch.channels_last).requires_grad_()
    losses = (getattr(module, name)(x, 2).square().sum() for module in (ours, functional))
    gradients = (torch.autograd.grad(loss, x, create_graph=True) for loss in losses)
    torch.testing.assert_close(*gradients, check_stride=True)


def test_a_default_device_changes_nothing(launches):
    x = torch.randn(1, 2, 10, 10)
    with torch.device("meta"):
        assert torch.equal(ours.max_pool2d(x, 2), functional.max_pool2d(x, 2))
    assert launches


def test_it_borrows_the_openmp_that_torch_really_uses(python):
    if not (other := next(Path("/usr/lib").glob("*/libomp.so.5"), None)):
        support.lacks("LLVM's libomp")
    script = """
    import os, torch, poolsmith.torch
    torch.set_num_threads(3)
    x = torch.randn(8, 64, 112, 112)
    expected, before = torch.nn.functional.max_pool2d(x, 3), len(os.listdir("/proc/self/task"))
    y = poolsmith.torch.max_pool2d(x, 3)
    print(len(os.listdir("/proc/self/task")) - before, torch.equal(y, expected))
    """
    assert python(script, LD_PRELOAD=other) == "0 True"


@pytest.mark.parametrize("threads", [1, 3])
def test_it_starts_no_threads_beside_torchs_and_survives_a_fork(python, threads):
    script = f"""
    import os, torch, poolsmith.torch
    torch.set_num_threads({threads})
    x = torch.randn(8, 64, 112, 112, requires_grad=True)
    expected = torch.nn.functional.max_pool2d(x, 3).detach().numpy()
    before = len(os.listdir("/proc/self/task"))
    y = poolsmith.torch.max_pool2d(x, 3)
    y.backward(y)
    started = len(os.listdir("/proc/self/task")) - before
    print(started, (y.detach().numpy() == expected).all(), flush=True)
    if not os.fork():
        os._exit(int((poolsmith.torch.max_pool2d(x.detach(), 3).numpy() != expected).any()))
    print(os.wait()[1])
    """
    assert python(script).split() == ["0", "True", "0"]


def test_training_on_sizes_that_never_repeat_stops_compiling(launches):
    for length in (*range(10, 40), *[50] * 20):
        ours.avg_pool1d(torch.zeros(1, 7, length, requires_grad=True), 5, 3)
    assert [given[0].shape[-1] for given in launches] == [*range(10, 18), *[50] * 5]


def test_checkpointing_over_sizes_that_have_yet_to_repeat():
    for side in range(8, 16):
        ours.max_pool2d(torch.randn(1, 1, side, 8, requires_grad=True), 2)
    x = torch.randn(1, 1, 20, 8, requires_grad=True)
    for _ in range(9):
        checkpoint(ours.max_pool2d, x, 2, use_reentrant=False).sum().backward()
    assert x.grad.sum() == 9 * 40


@pytest.mark.parametrize("order", [(0, 3, 2, 1), (0, 3, 1, 2), (1, 3, 0, 2), (3, 0, 1, 2)])
def test_a_permuted_input_gives_the_strides_that_torch_gives(order):
    x = torch.randn(6, 8, 10, 4).permute(order)[..., 1:]
    assert ours.max_pool2d(x, 2).stride() == functional.max_pool2d(x, 2).stride()


def test_torch_gets_only_the_calls_that_it_would_finish_first(monkeypatch):
    monkeypatch.setattr(routing, "_SLIGHT_TAPS", 3000)
    small, large = (torch.randn(1, 4, side, side, requires_grad=True) for side in (8, 80))
    nodes = [type(ours.max_pool2d(x, 2).grad_fn).__name__ for x in (small, large)]
    assert nodes == ["MaxPool2DWithIndicesBackward0", "_PoolBackward"]


@pytest.mark.parametrize("batch", [(), (1,), (2,)])
@pytest.mark.parametrize(
    "call",
    [("max", 2), ("avg", 2), ("adaptive_max", 2), ("adaptive_avg", 2), ("adaptive_avg", 1)],
    ids=str,
)
def test_a_channels_last_volume_gives_the_strides_that_torch_gives(call, batch):
    x, name = torch.randn(*batch, 4, 4, 4, 3).movedim(-1, -4), f"{call[0]}_pool3d"
    results = (getattr(module, name)(x, call[1]) for module in (ours, functional))
    torch.testing.assert_close(*results, check_stride=True)
    if batch:
        check(name, x, call[1])


@pytest.mark.parametrize("trains", [False, True])
@pytest.mark.parametrize("kind", ["max", "avg", "adaptive_max", "adaptive_avg"])
def test_a_transposed_sequence_gives_the_strides_that_torch_gives(kind, trains):
    x = torch.randn(2, 11, 5, requires_grad=trains).transpose(1, 2)
    results = (getattr(module, f"{kind}_pool1d")(x, 3) for module in (ours, functional))
    torch.testing.assert_close(*results, check_stride=True)
