import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import poolsmith as ps
from tests.support import REPORTED, as_array


@pytest.mark.kernels
@settings(max_examples=120)
@given(st.data(), st.integers(1, 3), st.sampled_from(["max", "avg"]), st.booleans())
def test_equals_torch(data, rank, op, channels_last):
    def per_axis(low, highs):
        return [data.draw(st.integers(low, high)) for high in highs]

    kernel, stride = per_axis(1, [5] * rank), per_axis(1, [3] * rank)
    padding = per_axis(0, [k // 2 for k in kernel])
    size = per_axis(9, [36 // rank] * rank)
    options = {"ceil_mode": data.draw(st.booleans())}
    if op == "max":
        options["dilation"] = per_axis(1, [2] * rank)
    else:
        options["count_include_pad"] = data.draw(st.booleans())
    x = torch.randn(2, data.draw(st.integers(1, 40)), *size, generator=torch.manual_seed(0))
    if channels_last:
        x = x.movedim(1, -1).contiguous().movedim(-1, 1)
    x[x > 3] = torch.nan

    theirs = getattr(torch.nn.functional, f"{op}_pool{rank}d")(
        x, kernel, stride, padding, **options
    )
    ours = ps.pool(x, op, kernel, stride, padding, layout="NC" + "DHW"[-rank:], **options)
    if op == "max":
        function = getattr(torch.nn.functional, f"max_pool{rank}d_with_indices")
        _, indices = ps.max_pool(
            x, kernel, stride, padding, axes=range(2, x.ndim), return_indices=True, **options
        )
        np.testing.assert_array_equal(
            indices, function(x.contiguous(), kernel, stride, padding, **options)[1]
        )
    np.testing.assert_allclose(ours, theirs.numpy(), rtol=0, atol=1e-6 if op == "avg" else 0)


def from_torch(op, kwargs):
    options = {"count_include_pad": True, "rounding": "trunc"} if "avg" in op else {}
    names = {"kernel_size": "kernel", "divisor_override": "divisor"}
    return options | {names.get(k, k): v for k, v in kwargs.items() if k != "return_indices"}


@pytest.mark.parametrize(
    "case",
    [
        case
        for case in REPORTED
        if case["op"].startswith(("max_pool", "avg_pool"))
        # That limit is torch's own.
        and case["name"] != "torch_pad_over_half_kernel"
    ],
    ids=lambda case: case["name"],
)
def test_values_of_reported_cases(case):
    x, op = as_array(case["input"], case["dtype"]), case["op"]
    options = from_torch(op, case["kwargs"])
    function = ps.max_pool if "max" in op.lower() else ps.avg_pool
    if case["expected"] == "error":
        with pytest.raises(ps.PoolError):
            function(x, axes=range(2, x.ndim), **options)
    else:
        result = function(x, axes=range(2, x.ndim), **options)
        np.testing.assert_array_equal(result, as_array(case["expected"], x.dtype), strict=True)
    if "expected_indices" in case:
        _, indices = function(x, axes=range(2, x.ndim), return_indices=True, **options)
        assert indices.tolist() == case["expected_indices"]


def test_reported_cases_of_adaptive_and_lp_pooling():
    calls = {
        "torch_adaptive_overlapping_bins": lambda x: ps.adaptive_pool(x, "avg", 3, layout="NCL"),
        "torch_lp_inf": lambda x: ps.lp_pool(x, 2, p=np.inf, layout="NCL"),
    }
    cases = {case["name"]: case for case in REPORTED}
    for name, call in calls.items():
        assert call(as_array(cases[name]["input"], "float32")).tolist() == cases[name]["expected"]
