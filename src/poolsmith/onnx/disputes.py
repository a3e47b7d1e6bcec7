"""The ways in which runtimes are known to disagree on a node."""

from collections.abc import Iterator, Sequence

from poolsmith.geometry.window import Window
from poolsmith.problem.options import Options


def disputes(options: Options, windows: Sequence[Window], ceil_mode: bool) -> Iterator[str]:
    """`ceil_mode` is the node's own, which may have no effect on the options."""
    is_same, is_average = options.padding in ("same", "same_lower"), options.op == "avg"
    if options.quant and is_average:
        chosen = (
            f"this follows {options.compat}"
            if options.compat
            else "this is exact, and compat picks another"
        )
        yield f"each runtime rounds a quantized average in its own way; {chosen}"
    elif options.quant != options.out_quant:
        yield "runtimes change the scale in float32, and so round some codes otherwise"
    if options.ceil_mode and not is_same:
        if any(w.reach(w.count) < w.before + w.size + w.after for w in windows):
            yield "ceil_mode drops a last window; OpenVINO, and onnx before opset 22, keep it"
        if any(w.reach(w.count) > w.before + w.size + w.after for w in windows):
            if is_average and options.count_include_pad:
                counters = "OpenVINO, onnx.reference and, for codes, ONNX Runtime"
                yield f"ceil_mode's overhang is counted by {counters}"
            elif options.op != "max":
                yield "a window overhangs, and onnx.reference places the windows otherwise"
    if ceil_mode and options.padding == "valid" and any(w.reach(w.count) < w.size for w in windows):
        yield (
            "by the specification, ceil_mode adds no window under VALID; ONNX Runtime and onnx's "
            "shape inference may add one"
        )
    if is_same and any(w.dilation > 1 < w.kernel for w in windows):
        yield "SAME pads for the dilated kernel; ONNX Runtime pads for the undilated one"
    if is_same and any(w.reach(w.count) < w.size for w in windows):
        yield "SAME gets no negative pad; ONNX Runtime and onnx.reference differ"
    if not is_same and any(max(w.before, w.after) >= w.kernel for w in windows):
        yield "a pad is as large as the kernel, which ONNX Runtime refuses"
    if options.return_indices:
        yield "of equal maxima, Indices names the first in row-major order; onnx.reference may not"
