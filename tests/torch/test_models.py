import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn

import poolsmith as ps
import poolsmith.torch as ours

# torch's own deprecations, in its compiler and exporters.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
X = torch.randn(2, 3, 20, 20, generator=torch.manual_seed(0))


def network():
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Conv2d(3, 8, 3),
        nn.MaxPool2d(3, 2, 1),
        nn.ReLU(inplace=True),
        nn.Sequential(nn.AvgPool2d(3, 1, 1, count_include_pad=False), nn.LPPool2d(2, 2, 1)),
        nn.AdaptiveMaxPool2d(4),
        nn.AdaptiveAvgPool2d(2),
        nn.Flatten(2),
        nn.AvgPool1d(2),
    )


def trained(model, x=X):
    y = model(x)
    return y, *torch.autograd.grad(y.square().sum(), list(model.parameters()))


def from_jit(name):
    return getattr(torch.jit, name, None) or pytest.skip("this torch has no TorchScript")


def of_our_modules():
    model = network()
    for module in model.modules():
        module.__class__ = getattr(ours, type(module).__name__, type(module))
    return model


@pytest.mark.parametrize(("backend", "dynamic"), [("inductor", False), ("aot_eager", True)])
def test_it_compiles_with_no_graph_break(backend, dynamic):
    compiled = torch.compile(of_our_modules(), fullgraph=True, backend=backend, dynamic=dynamic)
    # Compiling marks its inputs as dynamic, so it is given copies.
    for x in (X.clone(), X[:, :, 3:].contiguous(memory_format=torch.channels_last))[: 1 + dynamic]:
        torch.testing.assert_close(trained(compiled, x), trained(network(), x))
    if torch.__version__ < "2.13":
        pytest.skip("this torch may take compiling for exporting, and so use its own operators")
    with torch.profiler.profile() as profile:
        trained(compiled, X.clone())
    assert {"poolsmith::pool", "poolsmith::spread"} <= {event.name for event in profile.events()}


@pytest.mark.parametrize("name", ["max_pool2d", "avg_pool2d", "adaptive_max_pool2d"])
def test_a_compiled_function_can_be_differentiated_twice(name):
    def second_derivative(function):
        (first,) = torch.autograd.grad(function(x, 3).pow(3).sum(), x, create_graph=True)
        return torch.autograd.grad(first.square().sum(), x)

    x, compiled = X.clone().requires_grad_(), torch.compile(getattr(ours, name), backend="eager")
    torch.testing.assert_close(*map(second_derivative, (compiled, getattr(nn.functional, name))))


@pytest.mark.filterwarnings("ignore:The .grad attribute")  # From within torch's own check.
@pytest.mark.parametrize("indices", ["", "flat", "compact"])
@pytest.mark.parametrize("format", [torch.contiguous_format, torch.channels_last])
def test_the_operator_keeps_torchs_rules(indices, format):
    x = X.clone(memory_format=format).requires_grad_(bool(indices))
    geometry = "max", (3, 3), (2, 2), (1, 1), (1, 1), True, False, None
    assert set(
        torch.library.opcheck(torch.ops.poolsmith.pool, (x, indices, *geometry)).values()
    ) == {"SUCCESS"}


@pytest.mark.parametrize(
    "record",
    [
        lambda model: torch.export.export(model, (X,)).module(),
        lambda model: torch.export.export(model, (X,), strict=True).module(),
        lambda model: from_jit("trace")(model, X),
        lambda model: torch.fx.experimental.proxy_tensor.make_fx(model)(X),
        lambda model: torch.fx.experimental.proxy_tensor.make_fx(model, pre_dispatch=True)(X),
        lambda model: from_jit("script")(model),
        torch.fx.symbolic_trace,
    ],
    ids=["export", "strict", "trace", "make_fx", "pre_dispatch", "script", "fx"],
)
@pytest.mark.parametrize("make", [of_our_modules, lambda: ours.optimize(network())])
def test_a_recording_has_torchs_own_operators(record, make):
    recorded = record(make())
    torch.testing.assert_close(recorded(X + 1), network()(X + 1))
    assert "poolsmith::" not in str(getattr(recorded, "inlined_graph", ""))
    assert "ops.poolsmith" not in recorded.code


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dynamo", [True, False])
def test_train_export_and_run_in_onnx_runtime(tmp_path, dynamo):
    model = ours.optimize(network()[:4])
    model(X).sum().backward()
    torch.optim.SGD(model.parameters(), 1e-4).step()
    torch.onnx.export(model.eval(), (X,), tmp_path / "m.onnx", input_names=["x"], dynamo=dynamo)
    (y,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"x": X.numpy() + 1})
    np.testing.assert_allclose(y, model(X + 1).detach(), rtol=1e-4, atol=1e-5)
    assert ps.onnx.pools(tmp_path / "m.onnx")[0].op_type == "MaxPool"
