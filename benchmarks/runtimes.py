"""torch, ONNX Runtime and LiteRT, set up ahead for a case. Tests compare with them too."""

from collections.abc import Callable
from typing import Any, NamedTuple

import flatbuffers
import numpy as np
import onnx
import onnxruntime
import torch
from ai_edge_litert import schema_py_generated as tflite
from ai_edge_litert.interpreter import Interpreter

from benchmarks.cases import Case

onnxruntime.disable_telemetry_events()


class Runner(NamedTuple):
    #: What is timed.
    run: Callable[[], object]
    #: The result in the case's layout, after a run.
    result: Callable[[], np.ndarray]


def torch_gradient(case: Case, forward: Callable[..., Any]) -> Callable[..., torch.Tensor]:
    """From the input and the upstream gradient, with a forward pass only where one is needed."""
    upstream, aten = torch.from_numpy(case.channels_first(case.upstream())), torch.ops.aten
    if case.forward == "avg" and case.rank == 2:
        geometry = case.kernel, case.stride, case.padding
        return lambda x: aten.avg_pool2d_backward(
            upstream, x, *geometry, case.ceil_mode, False, None
        )
    if case.forward == "adaptive_avg" and case.rank == 2:
        return lambda x: aten._adaptive_avg_pool2d_backward(upstream, x)
    return lambda x: torch.autograd.grad(forward(x.requires_grad_()), x, upstream)[0]


def pytorch(case: Case, x: np.ndarray, threads: int, quantized: bool = False) -> Runner | None:
    if case.dtype == "uint16" or (case.last and case.rank == 1):
        return None
    if case.op == "avg" and "int" in case.dtype and not quantized:
        return None
    torch.set_num_threads(threads)
    tensor, function = torch.from_numpy(case.channels_first(x)), case.torch_function()
    if quantized:
        tensor = torch._make_per_tensor_quantized_tensor(tensor, *case.quant)
    elif "int" in case.dtype and case.last and np.prod(case.size) > 127:
        return None  # This kernel keeps indices in an integer as narrow as the data.
    if case.is_gradient:
        function = torch_gradient(case, function)
    elif case.is_global and case.op == "avg" and not quantized:
        axes = tuple(range(2, 2 + case.rank))
        function = lambda tensor: tensor.mean(axes, keepdim=True)  # noqa: E731

    def result() -> np.ndarray:
        pooled = function(tensor)[1] if case.op == "argmax" else function(tensor)
        return case.in_layout((pooled.int_repr() if quantized else pooled).numpy())

    return Runner(lambda: function(tensor), result)


def pytorch_quantized(case: Case, x: np.ndarray, threads: int) -> Runner | None:
    return pytorch(case, x, threads, quantized=True) if case.dtype == "uint8" else None


def _onnx_node(case: Case) -> onnx.NodeProto | None:
    window = {"kernel_shape": case.kernel, "strides": case.stride, "pads": case.padding * 2}
    window |= {"ceil_mode": 1} if case.ceil_mode else {}
    window |= {"dilations": [case.dilation] * case.rank} if case.dilation > 1 else {}
    whole = "Global" if case.is_global else ""
    node, eight_bit = onnx.helper.make_node, case.dtype in ("uint8", "int8")
    if eight_bit and case.op == "avg":
        inputs, name = ["x", "x_scale", "x_zero", "y_scale", "y_zero"], f"QLinear{whole}AveragePool"
        settings = {"channels_last": int(case.last), **({} if whole else window)}
        return node(name, inputs, ["y"], domain="com.microsoft", **settings)
    if eight_bit and case.last:
        return node("NhwcMaxPool", ["x"], ["y"], domain="com.microsoft", **window)
    if case.last or case.dtype == "uint16" or case.op not in ("max", "avg", "argmax", "lp"):
        return None
    if case.op in ("argmax", "lp"):
        name, outputs = ("LpPool", ["y"]) if case.op == "lp" else ("MaxPool", ["y", "indices"])
        return node(name, ["x"], outputs, **window)
    if whole and not eight_bit:
        return node("GlobalMaxPool" if case.op == "max" else "GlobalAveragePool", ["x"], ["y"])
    return node("MaxPool" if case.op == "max" else "AveragePool", ["x"], ["y"], **window)


def onnx_model(case: Case, x: np.ndarray) -> onnx.ModelProto | None:
    if (node := _onnx_node(case)) is None:
        return None
    helper = onnx.helper
    element = helper.np_dtype_to_tensor_dtype(x.dtype)
    constants = {}
    for name, (scale, zero) in (("x", case.quant), ("y", case.out_quant)):
        constants |= {
            f"{name}_scale": np.array(scale, np.float32),
            f"{name}_zero": np.array(zero, x.dtype),
        }
    graph = helper.make_graph(
        [node],
        "pool",
        [helper.make_tensor_value_info("x", element, x.shape)],
        [helper.make_tensor_value_info("y", element, case.out_shape)],
        [
            onnx.numpy_helper.from_array(v, name)
            for name, v in constants.items()
            if name in node.input
        ],
    )
    if case.op == "argmax":
        graph.output.append(
            helper.make_tensor_value_info("indices", onnx.TensorProto.INT64, case.out_shape)
        )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=9)


def ort(case: Case, x: np.ndarray, threads: int) -> Runner | None:
    if (model := onnx_model(case, x)) is None:
        return None
    y, indices = np.empty(case.out_shape, x.dtype), np.empty(case.out_shape, np.int64)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    for name, array in zip(model.graph.node[0].output, (y, indices), strict=False):
        binding.bind_output(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
    # The binding has only addresses, so the timed call holds on to the arrays themselves.
    return Runner(
        lambda _=(y, indices): session.run_with_iobinding(binding),
        lambda: indices % np.prod(case.size) if case.op == "argmax" else y,
    )


def _tflite_model(case: Case, x: np.ndarray) -> bytes:
    def make(kind: Any, **fields: Any) -> Any:
        made = kind()
        vars(made).update(fields)
        return made

    def tensor(shape: tuple[int, ...]) -> Any:
        scale = make(
            tflite.QuantizationParametersT,
            scale=[case.quant.scale],
            zeroPoint=[case.quant.zero_point],
        )
        return make(
            tflite.TensorT,
            shape=list(shape),
            type=getattr(tflite.TensorType, case.dtype.upper()),
            quantization=None if case.dtype == "float32" else scale,
        )

    options = make(
        tflite.Pool2DOptionsT,
        padding=tflite.Padding.SAME if any(case.padding) else tflite.Padding.VALID,
        strideH=case.stride[0],
        strideW=case.stride[1],
        filterHeight=case.kernel[0],
        filterWidth=case.kernel[1],
    )
    operator = make(
        tflite.OperatorT,
        inputs=[0],
        outputs=[1],
        builtinOptionsType=tflite.BuiltinOptions.Pool2DOptions,
        builtinOptions=options,
    )
    tensors = [tensor(x.shape), tensor(case.out_shape)]
    graph = make(tflite.SubGraphT, tensors=tensors, inputs=[0], outputs=[1], operators=[operator])
    code = getattr(tflite.BuiltinOperator, "MAX_POOL_2D" if case.op == "max" else "AVERAGE_POOL_2D")
    model = make(
        tflite.ModelT,
        version=3,
        operatorCodes=[make(tflite.OperatorCodeT, builtinCode=code, deprecatedBuiltinCode=code)],
        subgraphs=[graph],
        buffers=[tflite.BufferT()],
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def xnnpack(case: Case, x: np.ndarray, threads: int) -> Runner | None:
    if case.op not in ("max", "avg") or not case.is_plain:
        return None
    if not case.last or case.rank != 2 or case.dtype not in ("float32", "uint8", "int8", "int16"):
        return None
    # The format has only SAME padding, with an odd cell at the end. Mirroring puts it at the start.
    axes = zip((1, 2), case.size, case.kernel, case.stride, case.padding, strict=True)
    pads = {axis: ((case.out_shape[axis] - 1) * s + k - n, p) for axis, n, k, s, p in axes if p}
    if pads and case.counts != tuple(
        -(-n // s) for n, s in zip(case.size, case.stride, strict=True)
    ):
        return None
    mirrored = tuple(axis for axis, (total, before) in pads.items() if total // 2 != before)
    interpreter = Interpreter(model_content=_tflite_model(case, x), num_threads=threads)
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, np.ascontiguousarray(np.flip(x, mirrored)))
    return Runner(interpreter.invoke, lambda: np.flip(interpreter.get_tensor(1), mirrored))
