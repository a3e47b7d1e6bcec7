"""After `optimize`, a model is to torch's tools what it was before."""

import ast
import copy
import gc
import inspect
import io
import sys
import weakref
from functools import partial

import captum.attr
import pytest
import thop
import torch
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

import poolsmith as ps
from poolsmith.torch import optimize
from poolsmith.torch.finding import SPOILED_BY_MODES
from tests.torch.test_models import X, from_jit, network, trained

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
PADDED = torch.arange(20).expand(3, 20) >= torch.tensor([[20], [9], [4]])


def shrink(x):
    return functional.avg_pool2d(x, kernel_size=2, stride=1)


class Functional(nn.Module):
    """It pools three times: by name, through a helper, and in a child."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layers = nn.ModuleList([nn.Conv2d(3, 4, 3), nn.AdaptiveAvgPool2d(2)])

    def forward(self, x):
        return self.layers[1](shrink(functional.max_pool2d(self.layers[0](x), 2)))


class Calling(nn.Module):
    def __init__(self, function, *children):
        super().__init__()
        self.function, self.inner = function, nn.ModuleList(children)

    def forward(self, x):
        return self.function(x, *self.inner)


def classifier():
    torch.manual_seed(0)
    pools = nn.MaxPool2d(2), nn.AvgPool2d(2), nn.AdaptiveAvgPool2d(2)
    return nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), *pools, nn.Conv2d(4, 3, 2)).eval()


@pytest.mark.parametrize(("make", "poolings"), [(network, 6), (Functional, 3)])
def test_only_the_model_that_is_given_runs_on_poolsmith(make, poolings, launches):
    before, after = make(), make()
    assert optimize(optimize(after)) is after
    assert list(map(type, after.modules())) == list(map(type, before.modules()))
    assert (repr(after), list(after.state_dict())) == (repr(before), list(before.state_dict()))
    torch.testing.assert_close(trained(after), trained(before), check_stride=True)
    assert len(launches) == poolings
    with pytest.raises(ps.PoolError, match="must be a torch"):
        optimize(before.state_dict())


@pytest.mark.parametrize(
    "model",
    [
        Calling(partial(functional.max_pool2d, kernel_size=2)),
        Calling(lambda x: torch.max_pool2d(x, 2)),
        Calling(lambda x: [shrink(each) for each in x]),
        Calling(torch.no_grad()(shrink)),
        Calling(lambda x: functional.adaptive_max_pool2d(x, 2, return_indices=True)),
        type("Own", (nn.LPPool2d,), {})(2, 2),
        torch.fx.symbolic_trace(Functional()),
    ],
    ids=["partial", "torch", "comprehension", "decorated", "indices", "subclass", "fx"],
)
def test_it_finds_a_pooling_however_that_is_spelled(model, launches):
    expected = model(X)
    torch.testing.assert_close(optimize(model)(X), expected)
    assert launches


def test_hooks_and_a_replaced_forward_still_run(launches):
    model, seen = optimize(nn.MaxPool2d(2)), []
    with model.register_forward_hook(lambda *given: seen.append(given[0]) or given[2] + 1):
        assert torch.equal(model(X), functional.max_pool2d(X, 2) + 1)
    assert (seen, len(launches)) == ([model], 1)
    model.forward = torch.neg
    assert torch.equal(model(X), -X)


def test_children_run_under_no_mode_so_keep_their_fast_paths():
    probe = Calling(lambda x: seen.append(torch.overrides.has_torch_function((x,))))
    seen, model = [], Calling(lambda x, child: (child(x), shrink(x), probe.function(x)), probe)
    optimize(model)(X)
    assert seen == [False, True]


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
@pytest.mark.parametrize(
    "forward",
    [
        lambda x, body: functional.avg_pool1d(body[0](x, src_key_padding_mask=PADDED), 2),
        lambda x, body: functional.avg_pool1d(body[0].forward(x, src_key_padding_mask=PADDED), 2),
        lambda x, _: functional.l1_loss(y := functional.avg_pool1d(x, 2), -y, weight=y.abs()),
    ],
    ids=["attention", "its bare forward", "a weighted loss"],
)
def test_what_torch_does_otherwise_under_a_mode_is_kept_from_it(forward):
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(20, 2, 8, batch_first=True), 1)
    model = Calling(forward, nn.Sequential(encoder)).eval()
    with torch.no_grad():
        expected = model(X[0])
        torch.testing.assert_close(optimize(model)(X[0]), expected)


def test_torch_drops_arguments_under_a_mode_only_where_that_is_known():
    dropping = set()
    for module in (functional, torch.functional):
        for function in ast.parse(inspect.getsource(module)).body:
            for call in ast.walk(function):
                if isinstance(call, ast.Call) and ast.unparse(call.func) == "handle_torch_function":
                    passed = {n.id for n in ast.walk(call) if isinstance(n, ast.Name)}
                    if {a.arg for a in (*function.args.args, *function.args.kwonlyargs)} - passed:
                        dropping.add(function.name)
    assert set() < dropping <= SPOILED_BY_MODES


class Delegating(nn.Module):
    """It passes attributes on, as adapters do, and keeps all of its state."""

    def __init__(self):
        super().__init__()
        self.inner = Functional()

    def __getattr__(self, name):
        try:
            return super().__getattr__(name)
        except AttributeError:
            if name.startswith("__") and "jit" not in name:
                raise
            return getattr(self.inner, name)

    def __getstate__(self):
        return dict(vars(self))

    def forward(self, x):
        return shrink(self.inner(x))


@pytest.mark.parametrize("make", [network, Functional, Delegating])
def test_a_deep_copy_is_optimized_and_has_its_own_weights(make, launches):
    original = optimize(make())
    twin, expected = copy.deepcopy(copy.deepcopy(original)), original(X)
    poolings = len(launches)
    nn.init.zeros_(next(original.parameters()))
    assert torch.equal(twin(X), expected)
    assert len(launches) == 2 * poolings


def test_a_replica_runs_itself_and_not_its_original():
    replica = optimize(Calling(shrink))._replicate_for_data_parallel()
    replica.function = torch.neg
    assert torch.equal(replica(X), -X)


def test_a_model_is_freed_with_no_collection():
    gc.disable()
    try:
        (model := optimize(Functional()))(X)
        is_alive = weakref.ref(model)
        del model
        assert is_alive() is None
    finally:
        gc.enable()


def test_a_saved_model_loads_where_poolsmith_is_absent(tmp_path, python):
    torch.save((optimize(network()), X, network()(X)), tmp_path / "saved.pt")
    script = f"""
    import sys, torch
    sys.modules.update(dict.fromkeys(name for name in sys.modules if "poolsmith" in name))
    model, x, y = torch.load({str(tmp_path / "saved.pt")!r}, weights_only=False)
    print(torch.allclose(model(x), y))
    """
    assert python(script) == "True"
    torch.save(optimize(Delegating()), file := io.BytesIO())
    assert b"poolsmith." not in file.getvalue()
    loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    torch.testing.assert_close(loaded(X), Delegating()(X))
    torch.save(optimize(nn.MaxPool2d(2)), tmp_path / "safe.pt")
    with torch.serialization.safe_globals([nn.MaxPool2d]):
        assert torch.load(tmp_path / "safe.pt").kernel_size == 2


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("method", ["DeepLift", "LRP", "IntegratedGradients", "GuidedBackprop"])
def test_captum(method, launches):
    ours, theirs = (
        getattr(captum.attr, method)(model).attribute(X.clone().requires_grad_(), target=(1, 0, 0))
        for model in (optimize(classifier()), classifier())
    )
    torch.testing.assert_close(ours, theirs)
    assert launches


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("make", [classifier, Functional])
def test_counters_of_operations(make):
    def counts(model):
        with FlopCounterMode(display=False) as counter:
            trained(model)
        return counter.get_flop_counts(), thop.profile(model, (X,), verbose=False)

    assert counts(optimize(make())) == counts(make())


def test_it_stands_aside_under_torch_compile(launches):
    class Wrapping(Functional):
        def __call__(self, x):
            return super().__call__(x)

    graphs = []
    compile = partial(
        torch.compile, fullgraph=True, backend=lambda graph, _: graphs.append(graph) or graph
    )
    # More kinds of model than Dynamo compiles for one function.
    kinds = [eval("lambda self, x: functional.max_pool2d(x, 2)") for _ in range(9)]
    models = [type("Own", (nn.Module,), {"forward": forward})() for forward in kinds]
    for model in (network(), Functional(), nn.Sequential(Wrapping()), *models):
        expected = model(X)
        torch.testing.assert_close(compile(optimize(model))(X), expected)
    (in_place := optimize(Functional())).compile(**compile.keywords)
    optimize(in_place)(X)
    assert len(graphs) >= 12
    assert not launches
    optimize(Calling(lambda x, child: child(x) if x.dim() else shrink(x), in_place))(X)
    assert not any("ops.poolsmith" in graph.code for graph in graphs)


@pytest.mark.parametrize(
    "record",
    [
        lambda model: torch.export.export(model, (X,)).module(),
        lambda model: from_jit("trace")(model, X),
        lambda model: from_jit("script")(model),
        torch.fx.symbolic_trace,
    ],
    ids=["export", "trace", "script", "fx"],
)
def test_a_recording_of_functions_is_right(record):
    torch.testing.assert_close(record(optimize(Functional()))(X + 1), Functional()(X + 1))


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpoints_within_a_module_and_around_one(reentrant):
    def gradient(model):
        model(x := X.clone().requires_grad_()).sum().backward()
        return x.grad

    def forward(x, child):
        x = checkpoint(lambda x: functional.max_pool2d(x, 2, 1), x, use_reentrant=reentrant)
        return checkpoint(child, x, use_reentrant=reentrant)

    expected = gradient(model := Calling(forward, Functional()))
    torch.testing.assert_close(gradient(optimize(model)), expected)
    with FlopCounterMode(display=False):
        loss = model(x := X.clone().requires_grad_()).sum()
    loss.backward()
    torch.testing.assert_close(x.grad, expected)


@pytest.mark.filterwarnings("ignore:The .grad attribute")
def test_compiled_autograd():
    loss = optimize(nn.MaxPool2d(2))(x := X.clone().requires_grad_()).sum()
    with torch._dynamo.config.patch(compiled_autograd=True):
        torch.compile(lambda: loss.backward(), backend="eager")()
    assert x.grad.sum() == X.numel() / 4


def test_no_interrupt_strands_the_mode():
    model = optimize(
        Calling(
            lambda x, child: child(shrink(x)),
            nn.MaxPool2d(2),
        )
    )
    model(X)
    for step in range(10**4):
        events = iter(range(step, -1, -1))

        def interrupt(frame, event, _, events=events):
            is_ours = "poolsmith" in frame.f_code.co_filename and not frame.f_code.co_flags & 0x20
            if is_ours and event != "c_call" and not next(events):
                raise KeyboardInterrupt

        try:
            sys.setprofile(interrupt)
            model(X)
            sys.setprofile(None)
            break
        except KeyboardInterrupt:
            assert not torch._C._len_torch_function_stack()
    assert step > 50
