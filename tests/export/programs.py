"""Builds exported code into a program that reads each function's inputs and writes its results."""

import platform
import re
import subprocess

import numpy as np

from poolsmith.emit.c.dialects import C99, RUST
from poolsmith.emit.c.text import Body
from poolsmith.export import c, objects, rust
from poolsmith.files import write_files
from tests import support

BATCH = 3
STRICT = "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"
SANITIZED = "-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"


def run(*command, folder, given=b""):
    done = subprocess.run(command, cwd=folder, input=given, capture_output=True)
    assert done.returncode == 0, (done.stderr + done.stdout[-3000:]).decode(errors="replace")[:6000]
    return done.stdout


def _counts(layer):
    return [(each, each.size * (BATCH if layer.takes_batch else 1)) for each in layer.arguments]


def c_main(layers):
    """Each buffer has exactly its size, so that a sanitizer sees any excess."""
    lines = ['#include "pools.h"', "#include <stdio.h>", "#include <stdlib.h>", "int main(void) {"]
    for layer in layers:
        macro, names = f"POOLS_{layer.identifier.upper()}", [each.name for each in layer.arguments]
        lines.append(
            f"{{ void *scratch = {macro}_SCRATCH_BYTES ? malloc({macro}_SCRATCH_BYTES) : NULL;"
        )
        for each, count in _counts(layer):
            type = Body(C99, 0).type_name(each.type)
            lines.append(f"{type} *{each.name} = malloc({count} * sizeof({type}));")
            if not each.is_written:
                lines.append(
                    f"if (fread({each.name}, sizeof({type}), {count}, stdin) != {count}) return 1;"
                )
        batches = [["0"], [str(BATCH)]] if layer.takes_batch else [[]]
        lines += (
            f"pools_{layer.identifier}({', '.join([*names, *n, 'scratch'])});" for n in batches
        )
        lines += (
            f"fwrite({a.name}, {a.dtype.itemsize}, {n}, stdout);"
            for a, n in _counts(layer)
            if a.is_written
        )
        lines += [*(f"free({name});" for name in (*names, "scratch")), "}"]
    return "\n".join([*lines, "return 0; }", ""])


def rust_main(layers):
    lines = ["use std::io::{Read, Write};", "fn main() {", "let mut out = std::io::stdout();"]
    for layer in layers:
        for each, count in _counts(layer):
            type, size = Body(RUST, 0).type_name(each.type), each.dtype.itemsize
            read = f"let mut b = [0; {size}]; std::io::stdin().read_exact(&mut b).unwrap();"
            element = (
                f"90 as {type}" if each.is_written else f"{{ {read} {type}::from_ne_bytes(b) }}"
            )
            lines.append(
                f"let mut {each.name}: Vec<{type}> = (0..{count}).map(|_| {element}).collect();"
            )
        arguments = [f"&mut {each.name}" for each in layer.arguments] + [
            str(BATCH)
        ] * layer.takes_batch
        lines.append(f"pools::{layer.identifier}({', '.join(arguments)}).unwrap();")
        for each in (each for each in layer.arguments if each.is_written):
            lines.append(f"for v in {each.name} {{ out.write_all(&v.to_ne_bytes()).unwrap(); }}")
    return "\n".join([*lines, "}"])


def check_output(printed, expected):
    """`expected` has each function's results, in order."""
    start = 0
    for number, results in enumerate(expected):
        for wanted in results:
            found = np.frombuffer(printed, wanted.dtype, wanted.size, start).reshape(wanted.shape)
            support.assert_same(found, wanted, f"function {number}")
            start += wanted.nbytes
    assert start == len(printed)


def undefined(tool, file, folder):
    return set(re.findall(r"U (\S+)", run(tool, "-u", file, folder=folder).decode()))


def run_linked(folder, found, *build, prefix=()):
    (folder / "main.c").write_text(c_main(found.layers))
    run(*build, "main.c", "-o", "main", folder=folder)
    check_output(run(*prefix, "./main", folder=folder, given=found.input_bytes), found.expected)


def check_c(folder, found, flags=("-O2", *STRICT, *SANITIZED)):
    support.require(["gcc"])
    write_files(folder, c.sources("pools", found.layers), False)
    run_linked(folder, found, "gcc", *flags, "pools.c")


def check_rust(folder, found):
    support.require(["cargo"])
    write_files(folder, rust.crate("pools", found.layers), False)
    (folder / "src" / "main.rs").write_text(rust_main(found.layers))
    # Not optimised, so that an overflow or a stray subscript panics.
    printed = run("cargo", "run", "--offline", folder=folder, given=found.input_bytes)
    check_output(printed, found.expected)


def check_object(folder, found, machine=None, cpu=None):
    is_foreign = machine not in (None, platform.machine())
    tools, prefix = (f"{machine}-linux-gnu-", [f"qemu-{machine}"]) if is_foreign else ("", [])
    support.require([f"{tools}gcc", *prefix])
    triple = machine and f"{machine}-unknown-linux-gnu"
    write_files(folder, objects.library("pools", found.layers, triple, cpu), False)
    assert not undefined(f"{tools}nm", "pools.o", folder)
    link = ["-static"] if is_foreign else SANITIZED
    run_linked(
        folder,
        found,
        f"{tools}gcc",
        *STRICT,
        *link,
        "-Wl,--fatal-warnings",
        "pools.o",
        prefix=prefix,
    )
