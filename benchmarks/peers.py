"""The peers. Each is set up ahead on data in the case's layout, or declines a case it lacks."""

from collections.abc import Callable

import cv2
import numpy as np
import openvino
import openvino.opset14 as ov_ops
import torch

from benchmarks.cases import Case
from benchmarks.runtimes import Runner, ort, pytorch, pytorch_quantized, torch_gradient, xnnpack


def open_vino(case: Case, x: np.ndarray, threads: int) -> Runner | None:
    if case.dtype not in ("float32", "uint8", "int8") or case.is_gradient or case.op == "lp":
        return None
    parameter = node = ov_ops.parameter(x.shape, x.dtype)
    if case.last:
        node = ov_ops.transpose(node, np.array([0, case.rank + 1, *range(1, case.rank + 1)]))
    stride, pads, kernel = list(case.stride), list(case.padding), list(case.kernel)
    rounding = "ceil" if case.ceil_mode else "floor"
    if "adaptive" in case.op:
        index_type = ["i32"] if "max" in case.op else []
        node = getattr(ov_ops, f"{case.op}_pool")(node, np.int32(kernel), *index_type).output(0)
    elif "max" in case.op:
        pooled = ov_ops.max_pool(
            node, stride, [case.dilation] * case.rank, pads, pads, kernel, rounding, axis=2
        )
        node = pooled.output(int(case.op == "argmax"))
    else:
        node = ov_ops.avg_pool(node, stride, pads, pads, kernel, True, rounding).output(0)
    if case.last:
        node = ov_ops.transpose(node, np.array([0, *range(2, case.rank + 2), 1])).output(0)
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads}
    # Pinning would bind the calling thread, and with it every other library's timings.
    settings["ENABLE_CPU_PINNING"] = False
    model = openvino.Core().compile_model(openvino.Model([node], [parameter]), "CPU", settings)
    request = model.create_infer_request()
    request.set_input_tensor(openvino.Tensor(x, shared_memory=True))
    return Runner(
        lambda: request.infer(share_outputs=True), lambda: request.get_output_tensor().data
    )


def opencv(case: Case, x: np.ndarray, threads: int) -> Runner | None:
    one_image = case.batch == 1 and case.rank == 2 and case.channels <= (4 if case.last else 1)
    if not one_image or not case.is_plain or case.dtype in ("int8", "float16", "int32"):
        return None
    cv2.setNumThreads(threads)
    image = x.reshape(*case.size, case.channels)
    y = np.empty(case.out_shape, x.dtype)
    out = y.reshape(*case.channels_first(y).shape[2:], case.channels)
    centred = case.stride == (1, 1) and case.kernel == tuple(2 * p + 1 for p in case.padding)
    blocks = out.shape[:2] == tuple(np.divide(case.size, case.kernel))
    if case.op == "max" and centred:
        box = np.ones(case.kernel, np.uint8)
        return Runner(lambda: cv2.dilate(image, box, out), lambda: y)
    if case.op == "avg" and centred:
        return Runner(lambda: cv2.blur(image, case.kernel[::-1], out), lambda: y)
    if case.op == "avg" and case.kernel == case.stride and blocks and not any(case.padding):
        size = out.shape[1::-1]
        return Runner(lambda: cv2.resize(image, size, out, 0, 0, cv2.INTER_AREA), lambda: y)
    return None


def by_way_of_floats(case: Case, x: np.ndarray) -> Callable[[], object]:
    """What a user would do where no peer takes the dtype or the layout."""
    tensor, function = torch.from_numpy(case.channels_first(x)), case.torch_function()
    if case.is_gradient:
        function = torch_gradient(case, function)
    return lambda: function(tensor if tensor.is_floating_point() else tensor.float())


PEERS: dict[str, Callable[[Case, np.ndarray, int], Runner | None]] = {
    "torch": pytorch,
    "torch-q": pytorch_quantized,
    "ORT": ort,
    "XNNPACK": xnnpack,
    "OpenVINO": open_vino,
    "OpenCV": opencv,
}
