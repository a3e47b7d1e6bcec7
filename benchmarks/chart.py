"""The README's chart: each case's speed-up over its fastest peer."""

from collections.abc import Mapping
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from benchmarks.cases import Case
from benchmarks.timing import Outcome


def draw(outcomes: Mapping[Case, Outcome], path: Path) -> None:
    names, dtypes = (
        [*dict.fromkeys(getattr(c, field) for c in outcomes)] for field in ("name", "dtype")
    )
    figure = Figure((9, 3.8), layout="constrained")
    for axes, dtype in zip(
        np.ravel(figure.subplots(1, len(dtypes), sharey=True)), dtypes, strict=True
    ):
        for layout, shift in (("first", -0.2), ("last", 0.2)):
            cases = [case for case in outcomes if (case.dtype, case.layout) == (dtype, layout)]
            rows = [names.index(case.name) + shift for case in cases]
            bars = axes.barh(
                rows, [outcomes[c].speedup for c in cases], 0.4, label=f"channels {layout}"
            )
            axes.bar_label(bars, fmt="%.1f", padding=2, fontsize=7)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set(
            title=dtype, yticks=range(len(names)), yticklabels=names, ylim=(len(names) - 0.4, -0.6)
        )
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside lower right", ncols=2, frameon=False
    )
    figure.suptitle(
        "Times as fast as the fastest of torch, ONNX Runtime, XNNPACK and OpenVINO; one thread",
        fontsize=10,
    )
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "poolsmith"}):
        figure.savefig(path, metadata={"Date": None})
