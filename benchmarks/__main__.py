import argparse
import gc
import os
import tempfile
import warnings
from pathlib import Path

from benchmarks import (
    chart,
    exported,
    fusion,
    images,
    networks,
    opencl,
    overheads,
    scaling,
    sparse,
    speed,
    survey,
    tensors,
)
from benchmarks.cases import WORKLOADS, read_cases
from poolsmith.runtime.host import host_target

DETECTOR = Path(__file__).parents[2] / "shared" / "data" / "detector_images.npz"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("--workloads", type=Path, default=WORKLOADS, help="a CSV file of shapes")
    parser.add_argument("--set", default="cnn", help="which of its sets to run")
    parser.add_argument("--seed", type=int, help="draw cases at random, for every interface")
    parser.add_argument("--count", type=int, default=200, help="how many to draw")
    parser.add_argument("--chart", type=Path, help="draw the set's speed-ups into this SVG file")
    parser.add_argument("--only", default="", help="run the cases whose names contain this")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument(
        "--scaling", action="store_true", help="time passing shapes, long windows and growth"
    )
    parser.add_argument("--fusion", action="store_true", help="time lazy expressions and reducers")
    parser.add_argument(
        "--sparse", action="store_true", help="time sparse pooling and the hls4ml model"
    )
    parser.add_argument(
        "--detector",
        type=Path,
        default=DETECTOR,
        help="an .npz file of sparse [batch, H, W, C] images",
    )
    parser.add_argument("--opencl", action="store_true", help="time OpenCL beside a plain kernel")
    parser.add_argument("--export", action="store_true", help="time generated code and ONNX")
    parser.add_argument("--torch", action="store_true", help="time poolsmith.torch, and networks")
    parser.add_argument("--image", action="store_true", help="time poolsmith.image")
    args = parser.parse_args()
    cases = [case for case in read_cases(args.workloads, args.set) if args.only in str(case)]
    if not cases and not args.fusion and args.seed is None:
        parser.error("no case matches")

    warnings.filterwarnings("ignore", module="benchmarks.runtimes")
    gc.freeze()  # A full collection of the peers' modules would be charged to whoever was running.
    with tempfile.TemporaryDirectory() as empty_cache:
        os.environ["POOLSMITH_CACHE_DIR"] = empty_cache
        os.environ["POOLSMITH_THREADS"] = "1"  # For the front ends that have no argument for it.
        if args.seed is not None:
            survey.report(args.seed, args.count, args.only)
            return
        if args.opencl or args.export:
            (opencl if args.opencl else exported).report(cases)
            return
        if args.torch:
            for threads in args.threads:
                tensors.report_calls(cases, threads)
            networks.report_wrapping()
            networks.report()
            return
        if args.image:
            images.report()
            return
        if args.scaling:
            scaling.report_passing_shapes()
            scaling.report_long_windows()
            scaling.report_growth()
            return
        if args.sparse:
            for threads in args.threads:
                sparse.report_against_dense(args.detector, threads)
            sparse.report_against_simulation(args.detector)
            sparse.report_growth()
            return
        if args.fusion:
            for threads in args.threads:
                fusion.report_chains(threads, args.only)
            if cases:
                fusion.report_reducers(cases)
            return
        overheads.report_compiling(cases)
        print(f"kernels for {host_target().cpu}, {8 * host_target().vector_bytes}-bit vectors")
        overheads.report_dispatch()
        overheads.report_overflow_watch(cases)
        overheads.report_memory(cases)
        for threads in args.threads:
            outcomes = speed.report(cases, threads)
            if args.chart and threads == 1:
                chart.draw(outcomes, args.chart)


main()
