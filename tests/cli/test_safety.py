"""The command line destroys nothing that it did not make, and leaves nothing behind."""

import os
import resource
import signal
import stat
import subprocess
import sys
import time
from pathlib import Path

import numcodecs
import numpy as np
import PIL.Image
import pytest
import tifffile
import zarr
from distributed import LocalCluster

import poolsmith as ps
from poolsmith import cli
from poolsmith.cli import formats
from tests import support
from tests.cli.test_run import LOAD, PHOTO, SAVE

GREY = PHOTO[..., 0]
STACK = support.sample((20, 6, 9), np.uint16)


def meanwhile(monkeypatch, action):
    """It happens once the draft has been written."""
    write = formats.write
    monkeypatch.setattr(formats, "write", lambda *a, **k: (write(*a, **k), action()))


def folder_of_notes(path):
    path.mkdir()
    (path / "notes").write_text("mine")


@pytest.mark.parametrize("kind", ["npy", "zarr"])
@pytest.mark.parametrize(
    ("make", "flags"),
    [
        (lambda path: path.write_text("mine"), []),
        (lambda path: path.symlink_to("nowhere"), []),
        (Path.mkdir, []),
        (folder_of_notes, []),
        (folder_of_notes, ["--force"]),
        (os.mkfifo, ["--force"]),
        (lambda path: path.hardlink_to("in.npy"), ["--force"]),
    ],
    ids=["file", "link", "empty", "folder", "folder by force", "pipe by force", "input by force"],
)
def test_what_appears_during_a_run_is_kept(run, monkeypatch, tmp_path, kind, make, flags):
    np.save("in.npy", GREY)
    output, found = Path(f"out.{kind}"), []

    def state():
        return output.lstat().st_ino, support.contents(tmp_path / output)

    meanwhile(monkeypatch, lambda: (make(output), found.append(state())))
    assert "cannot write" in run("in.npy", output.name, *flags)
    assert found == [state()]


def test_force_keeps_what_else_is_in_a_zarr_folder(run, tmp_path):
    np.save("in.npy", GREY)
    for other in ("README", "c/0/notes.txt", "2024.10.01"):
        zarr.create_array("out.zarr", data=PHOTO, overwrite=True)
        Path("out.zarr", other).write_text("mine")
        before = support.contents(tmp_path)
        assert f"it holds {other!r}" in run("in.npy", "out.zarr", "--force")
        assert support.contents(tmp_path) == before
    zarr.create_array("out.zarr", data=PHOTO, overwrite=True, zarr_format=2, attributes={"a": 1})
    assert not run("in.npy", "out.zarr", "--force")


@pytest.mark.parametrize("kind", ["npy", "zarr"])
def test_force_keeps_a_private_output_private(run, kind):
    np.save("in.npy", GREY)
    SAVE[kind](output := Path(f"out.{kind}"), PHOTO)
    for path in (output, *output.rglob("*")):
        path.chmod(0o750 if path.is_dir() else 0o600)
        os.utime(path, (0, 0))
    assert not run("in.npy", output.name, "--force")
    support.assert_same(LOAD[kind](output), ps.max_pool(GREY, 3))
    for path in (output, *output.rglob("*")):
        assert stat.S_IMODE(path.stat().st_mode) == (0o750 if path.is_dir() else 0o600)
        assert path.stat().st_mtime > 0


def test_emit_writes_all_of_its_files_or_none(tmp_path):
    def emit(folder, **options):
        ps.export.emit(ps.Pool("max", 2), "rust", folder, shape=(9,), dtype="int8", **options)

    (tmp_path / "Cargo.toml").write_text("mine")
    (tmp_path / "src").mkdir()
    folder_of_notes(tmp_path / "src" / "lib.rs")
    before, limits = sorted(tmp_path.rglob("*")), resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(ps.PoolError, match="is a folder"):
        emit(tmp_path, force=True)
    try:
        resource.setrlimit(resource.RLIMIT_FSIZE, (600, limits[1]))
        with pytest.raises(ps.PoolError, match="too large"):
            emit(tmp_path / "new" / "crate")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (sorted(tmp_path.rglob("*")), (tmp_path / "Cargo.toml").read_text()) == (before, "mine")


@pytest.fixture
def small_disk(tmp_path):
    (folder := tmp_path / "small").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=8k", "tmpfs", folder]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("needs the right to mount a small file system")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("kind", [*SAVE, "jpg"])
@pytest.mark.parametrize("side", [90, 300])
def test_a_full_disk(run, monkeypatch, capsys, small_disk, side, kind, large):
    """At a side of 90, all but the last few bytes fit."""
    monkeypatch.setattr(cli.arrays, "_SHARE_OF_MEMORY", 0 if large else 1)
    np.save(
        "in.npy",
        support.sample((side, side + side // 3 * (kind in ("jpg", "png", "zarr"))), np.uint8),
    )
    error = run("in.npy", f"small/out.{kind}", "--kernel=1", "--chunk-size=4kB")
    assert "no space" in error.lower()
    assert (os.listdir(small_disk), capsys.readouterr().err.strip()) == ([], "")


@pytest.mark.parametrize(
    ("name", "kind"), [("TERM", "npy"), ("HUP", "zarr"), ("INT", "tif"), ("TERM", "cluster")]
)
def test_a_signal_part_way(tmp_path, request, name, kind):
    zarr.create_array(
        tmp_path / "in.zarr", shape=(9000, 9000), dtype="u1", chunks=(250, 250), fill_value=1
    )
    flags, number = (
        ["--op=sum", "--kernel=2", "--dtype=u1", "--chunk-size=60kB"],
        signal.Signals[f"SIG{name}"],
    )
    if kind == "cluster":
        workers = LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
        request.addfinalizer(workers.close)
        kind, flags = "zarr", [*flags, f"--scheduler={workers.scheduler_address}"]
    script = f"""import signal
from poolsmith import cli
signal.signal({number}, signal.SIG_DFL)  # A background job starts deaf to some.
cli.arrays._SHARE_OF_MEMORY = 0
cli.main()"""
    command = [sys.executable, "-c", script, "run", "in.zarr", f"out.{kind}", *flags]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        written = ".*/*/c/*/*" if kind == "zarr" else ".*/*"
        while process.poll() is None and not any(tmp_path.glob(written)):
            time.sleep(0.01)
        process.send_signal(number)
        assert process.communicate()[1].strip() == f"poolsmith: stopped by SIG{name}"
    time.sleep(0.3)  # A straggler would bring its folder back.
    assert (process.returncode, os.listdir(tmp_path)) == (-number, ["in.zarr"])


def save_by_pillow(path):
    first, *others = map(PIL.Image.fromarray, STACK)
    first.save(path, save_all=True, append_images=others, compression="tiff_lzw")


def tiff(array=STACK, **options):
    return lambda path: tifffile.imwrite(path, array, **options)


def zarr_array(**options):
    options = {"chunks": STACK.shape} | options
    return lambda path: zarr.create_array(path, data=STACK, **options)


WHOLE = {
    "imagej.tif": tiff(imagej=True),
    "one page.tif": tiff(imagej=True, truncate=True),
    "ome.tif": tiff(STACK.reshape(4, 5, 6, 9), ome=True),
    "zlib.tif": tiff(compression="zlib"),
    "bare.tif": tiff(metadata=None, bigtiff=True),
    "pillow.tif": save_by_pillow,
    "a.png": lambda path: PIL.Image.fromarray(PHOTO).save(path),
    "a.jpg": lambda path: PIL.Image.fromarray(PHOTO).save(path),
    "a.npy": lambda path: np.save(path, STACK),
    "zstd.zarr": zarr_array(),
    "blosc.zarr": zarr_array(zarr_format=2, compressors=numcodecs.Blosc()),
    "blosc 3.zarr": zarr_array(compressors=zarr.codecs.BloscCodec()),
    "sharded.zarr": zarr_array(shards=STACK.shape, chunks=(10, 6, 9)),
}


@pytest.mark.parametrize("name", WHOLE)
def test_input_that_is_cut_short_is_an_error(run, name):
    WHOLE[name](path := Path(name))
    options = "--kernel=1", "--axes=0", "--force"
    assert not run(name, "whole.npy", *options)
    cut = next(p for p in (path, *path.rglob("0*")) if p.is_file())
    content, errors = cut.read_bytes(), 0
    for size in (0, *np.random.default_rng(0).integers(len(content), size=25)):
        cut.write_bytes(content[:size])
        if error := run(name, "out.npy", *options):
            errors += error.startswith("poolsmith: cannot read")
        else:  # Only padding or a trailer was lost.
            support.assert_same(np.load("out.npy"), np.load("whole.npy"))
    assert errors >= 24


def test_an_ome_tiff_whose_other_file_is_absent_is_an_error(run):
    tifffile.imwrite("in.tif", STACK, ome=True, metadata={"axes": "ZYX"})
    other = '<TiffData FirstZ="20" PlaneCount="20"><UUID FileName="b.tif">b</UUID></TiffData>'
    text = tifffile.tiffcomment("in.tif").replace('SizeZ="20"', 'SizeZ="40"')
    tifffile.tiffcomment("in.tif", text.replace("</Pixels>", f"{other}</Pixels>"))
    assert "lacks planes" in run("in.tif", "out.npy")


@pytest.mark.parametrize("shape", [[77, 99], [6, 20, 30]])
def test_a_stale_description_or_a_broken_private_tag_is_no_damage(run, shape):
    options = {"compression": "zlib", "metadata": None, "extratags": [(65000, "s", 0, "x" * 9)]}
    tifffile.imwrite("in.tif", GREY, description=f'{{"shape": {shape}}}', **options)
    with tifffile.TiffFile("in.tif") as file, open("in.tif", "r+b") as raw:
        raw.seek(file.pages[0].tags[65000].offset + 8)
        raw.write(b"\xff\xff\xff\x7f")
    assert not run("in.tif", "out.npy")
    support.assert_same(np.load("out.npy"), ps.max_pool(GREY, 3))


def test_one_damaged_chunk_among_many_gets_one_line(tmp_path):
    zarr.create_array(tmp_path / "in.zarr", data=support.sample((600, 600), "u1"), chunks=(30, 30))
    os.truncate(tmp_path / "in.zarr/c/0/0", 100)
    given = tmp_path / "in.zarr", tmp_path / "out.npy", "--op=max", "--kernel=2"
    status, _, (line,) = support.command("run", *given)
    assert (status, line[:22]) == (1, "poolsmith: cannot read")


def test_a_folder_that_cannot_be_removed_is_not_replaced(run, monkeypatch, tmp_path):
    np.save("in.npy", GREY)
    SAVE["zarr"]("out.zarr", PHOTO)
    before = support.contents(tmp_path)
    # Root may change any folder, so the system's answer is stood in for.
    monkeypatch.setattr(os, "access", lambda path, _: not str(path).endswith("c/1"))
    assert "no permission" in run("in.npy", "out.zarr", "--force")
    assert support.contents(tmp_path) == before
