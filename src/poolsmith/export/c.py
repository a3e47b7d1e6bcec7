"""C99 source, and the header that it shares with objects."""

import textwrap
from collections.abc import Sequence

from poolsmith.emit.c.dialects import C99
from poolsmith.emit.c.functions import print_function_body
from poolsmith.emit.c.text import Body
from poolsmith.errors import bad_value
from poolsmith.export.layers import Layer
from poolsmith.files import filled

#: GCC would otherwise fuse a product with a later sum, and round the two as one.
_NO_FUSING = """
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("fp-contract=off")
#endif
"""


def commented(lines: Sequence[str], mark: str) -> str:
    wrapped = (
        piece for line in lines for piece in textwrap.wrap(line, 92, break_long_words=False) or [""]
    )
    return "\n".join(f"{mark} {piece}".rstrip() for piece in wrapped)


def _signature(library: str, layer: Layer, qualifier: str = "") -> str:
    names = Body(C99, 0)
    parameters = [
        f"{'const ' * (not each.is_written)}{names.type_name(each.type)} *{qualifier}{each.name}"
        for each in layer.arguments
    ]
    parameters += [*["size_t batch"] * layer.takes_batch, f"void *{qualifier}scratch"]
    start = f"{'void' if layer.options else 'int'} {library}_{layer.identifier}("
    whole = f"{start}{', '.join(parameters)})"
    return whole if len(whole) < 98 else start + "\n    " + ",\n    ".join(parameters) + ")"


def header(
    library: str, layers: Sequence[Layer], scratch_bytes: Sequence[int], note: str = ""
) -> str:
    if library.lower() in ("stdint", "stddef", "stdbool"):
        raise bad_value("name", library, "its header would hide the one of C")
    declarations = []
    for layer, scratch in zip(layers, scratch_bytes, strict=True):
        macros: dict[str, object] = {}
        for each in layer.arguments[:2]:
            macros[f"{each.name}_shape"] = f"{{{', '.join(map(str, each.shape))}}}"
            macros[f"{each.name}_len"] = each.size
            if each.quant:
                macros[f"{each.name}_scale"] = f"{each.quant.scale!r}f"
                macros[f"{each.name}_zero_point"] = f"({each.quant.zero_point})"
        lines = layer.description()
        lines += [] if layer.options else ["", "It returns 1 if an index lay outside its plane."]
        declarations += ["", commented(lines, "//")]
        declarations += (
            f"#define {f'{library}_{layer.identifier}_{key}'.upper()} {value}"
            for key, value in (macros | {"scratch_bytes": scratch}).items()
        )
        declarations.append(_signature(library, layer) + ";")
    fields = {
        "guard": f"{library.upper()}_H",
        "note": note,
        "declarations": "\n".join(declarations),
    }
    return filled("export/templates/header.h", fields)


def sources(library: str, layers: Sequence[Layer]) -> dict[str, str]:
    bodies = [print_function_body(layer.scalar_kernel(), C99, "planes") for layer in layers]
    helpers = {name: text for body in bodies for name, text in body.functions.items()}
    parts = ["\n\n".join(helpers[name] for name in sorted(helpers))] * bool(helpers)
    for layer, body in zip(layers, bodies, strict=True):
        batches = "(ptrdiff_t)batch * " * layer.takes_batch
        lines = [
            f"// {layer.title}",
            _signature(library, layer, "restrict ") + " {",
            f"    const ptrdiff_t planes = {batches}{layer.planes};",
            *["    (void)scratch;"] * (not body.local_bytes),
            body.text,
            *[f"    return {body.failure};"] * (not layer.options),
            "}",
        ]
        parts.append("\n".join(lines))
    fields = {"library": library, "functions": "\n\n".join(parts)}
    fields["pragma"] = _NO_FUSING * any(body.multiplies_floats for body in bodies)
    return {
        f"{library}.h": header(library, layers, [body.local_bytes for body in bodies]),
        f"{library}.c": filled("export/templates/source.c", fields),
    }
