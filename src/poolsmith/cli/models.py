"""The commands that take an ONNX model."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import rich
from rich.table import Table
from rich.text import Text
from typer import Argument, Option

from poolsmith.errors import bad_value
from poolsmith.lock import engine

Model = Annotated[Path, Argument(help="An ONNX file. Its external weights are not needed.")]
Shapes = Annotated[
    list[str] | None,
    Option(
        metavar="NAME=SIZES",
        help="A shape that the model leaves open: x=1x3x224x224, or x=Nx3x224x224.",
    ),
]
Compat = Annotated[
    str | None, Option(help="Round quantized averages as litert, torch, onnxruntime or acl does.")
]
Nodes = Annotated[list[str] | None, Option(help="Only the nodes of these names.")]


def printable(text: str) -> str:
    """So that a name from a model cannot start a line or drive the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _shapes(given: list[str] | None) -> dict[str, list[int | None]]:
    found = {}
    for each in given or ():
        if not (
            match := re.fullmatch(
                r"(.+)=([Nn?]|[0-9]{1,18})((?:[x,][0-9]{1,18})*)", each, re.DOTALL
            )
        ):
            raise bad_value(
                "--shape", each, "must be like NAME=1x3x224x224; the first size may be N"
            )
        sizes = [match[2], *re.findall("[0-9]+", match[3])]
        found[match[1]] = [int(size) if size.isdigit() else None for size in sizes]
    return found


def _by(sizes: Iterable[Any]) -> str:
    return "x".join("N" if size is None else str(size) for size in sizes)


def inspect(model: Model, shape: Shapes = None, compat: Compat = None, node: Nodes = None) -> None:
    """List a model's pooling nodes, and flag those on which runtimes disagree."""
    nodes, notes = engine("onnx").pools(model, _shapes(shape), compat, node), []
    table = Table(box=None, pad_edge=False)
    for heading in ("", "Node", "Operator", "Type", "Input", "Output", "Kernel", "Stride", "Pads"):
        table.add_column(heading, overflow="fold")
    for each in nodes:
        name, dilated = (
            printable(each.name),
            f" by {_by(each.dilations)}" * (max(each.dilations) > 1),
        )
        sizes = (
            _by(each.input_shape),
            _by(each.output_shape),
            _by(each.kernel) + dilated,
            _by(each.strides),
        )
        pads = " ".join(f"{before},{after}" for before, after in each.padding)
        table.add_row(
            "!" * bool(each.disputes), Text(name), each.op_type, each.dtype.name, *sizes, pads
        )
        notes += [f"! {name}: {dispute}" for dispute in each.disputes]
    console = rich.get_console()
    if not console.is_terminal:
        console.width = 1000  # A file or a pipe gets a line for each node.
    console.print(table if nodes else "The model has no pooling node.")
    for note in notes:
        print(note)


def emit(
    model: Model,
    target: Annotated[str, Option(help="rust, c, object, opencl, cuda or hls.")],
    output: Annotated[Path, Option("--output", "-o", help="The folder to write into.")],
    shape: Shapes = None,
    compat: Compat = None,
    node: Nodes = None,
    name: Annotated[
        str, Option(help="Of the crate or the files, and the prefix of symbols.")
    ] = "pools",
    force: Annotated[bool, Option("--force", help="Overwrite files that exist.")] = False,
    triple: Annotated[str | None, Option(help="For object: an LLVM triple.")] = None,
    cpu: Annotated[str | None, Option(help="For object: an LLVM CPU name.")] = None,
    data: Annotated[str | None, Option(help="For hls: the type that stands for floats.")] = None,
    accum: Annotated[str | None, Option(help="For hls: the type of their sums.")] = None,
    result: Annotated[str | None, Option(help="For hls: the type of their results.")] = None,
) -> None:
    """Write source code or an object, with a function for each pooling node of a model."""
    described = {
        "shapes": _shapes(shape),
        "compat": compat,
        "nodes": node,
        "name": name,
        "force": force,
    }
    options = {"triple": triple, "cpu": cpu, "data": data, "accum": accum, "result": result}
    for path in engine("export").emit(model, target, output, **described, **options):
        print(path)
