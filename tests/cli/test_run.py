import json
import pickle

import imagecodecs
import imageio.v3 as iio
import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import tifffile
import zarr

import poolsmith as ps
from poolsmith import cli
from tests import support

PHOTO = support.sample((20, 30, 3), np.uint8)
SAVE = {
    "npy": np.save,
    "png": iio.imwrite,
    "tif": lambda path, x: tifffile.imwrite(
        path, x, photometric="rgb", compression="zlib", tile=(16, 16)
    ),
    "zarr": lambda path, x: zarr.create_array(path, data=x, chunks=(7, 9, 3)),
}
LOAD = {
    "npy": np.load,
    "png": iio.imread,
    "tif": tifffile.imread,
    "zarr": lambda p: zarr.open_array(p)[...],
}


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("written", SAVE)
@pytest.mark.parametrize("read", SAVE)
def test_from_each_format_to_each(run, monkeypatch, capsys, read, written, large):
    if large:
        monkeypatch.setattr(cli.arrays, "_SHARE_OF_MEMORY", 0)
    SAVE[read](f"in.{read}", PHOTO)
    layout = ["--layout=HWC"] * (read in ("npy", "zarr"))
    assert not run(
        f"in.{read}", f"out.{written}", "--stride=2x1", "--padding=1", "--chunk-size=400B", *layout
    )
    support.assert_same(
        LOAD[written](f"out.{written}"), ps.max_pool(PHOTO, 3, (2, 1), 1, layout="HWC")
    )
    assert ("100%" in capsys.readouterr().err) == large


def test_pictures_are_pooled_over_height_and_width(run):
    planes = np.moveaxis(PHOTO, -1, 0)
    tifffile.imwrite("planes.tif", planes, photometric="rgb", planarconfig="separate")
    tifffile.imwrite("stack.TIFF", planes, photometric="minisblack")
    for name in ("planes.tif", "stack.TIFF"):
        assert not run(name, "out.tif", "--force")
        support.assert_same(tifffile.imread("out.tif"), ps.max_pool(planes, 3, layout="CHW"))
    assert not run("stack.TIFF", "out.tif", "--force", "--kernel=3,2,2")
    assert tifffile.imread("out.tif").shape == (1, 10, 15)
    assert not run("planes.tif", "planes.png")
    assert iio.imread("planes.png").shape == (6, 10, 3)


def test_a_photo_stays_upright_and_a_palette_gives_colours(run):
    (exif := PIL.Image.Exif())[274] = 6
    PIL.Image.fromarray(PHOTO).save("turned.jpg", exif=exif)
    PIL.Image.fromarray(PHOTO).quantize().save("palette.png")
    assert not any([run("turned.jpg", "a.jpg"), run("palette.png", "b.npy")])
    assert (iio.imread("a.jpg").shape, np.load("b.npy").shape) == ((10, 6, 3), (6, 10, 3))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_palette_keeps_its_transparency_whichever_way_is_up(run, orientation):
    (exif := PIL.Image.Exif())[274] = orientation
    PIL.Image.fromarray(PHOTO).quantize(4).save("in.png", exif=exif, transparency=1)
    assert not run("in.png", "out.npy", "--kernel=1")
    with PIL.Image.open("in.png") as file:
        expected = np.asarray(PIL.ImageOps.exif_transpose(file).convert("RGBA"))
    support.assert_same(np.load("out.npy"), expected)
    assert set(expected[..., 3].flat) == {0, 255}


def test_colours_keep_their_meaning(run):
    red = PIL.Image.new("RGB", (9, 9), (200, 30, 10))
    red.convert("CMYK").save("cmyk.jpg")
    red.save("lzw.tif", compression="tiff_lzw")
    np.save("rgb.npy", red)
    for name, layout in (("cmyk.jpg", []), ("lzw.tif", []), ("rgb.npy", ["--layout=HWC"])):
        assert not run(name, "out.tif", "--force", *layout)
        with PIL.Image.open("out.tif") as file:
            np.testing.assert_allclose(file.getpixel((0, 0)), (200, 30, 10), atol=2)
    for mode in ("CMYK", "YCbCr", "LAB"):
        red.convert(mode).save("in.tif")
        assert "write .tif" in run("in.tif", "out.png")
        assert not run("in.tif", "out.tif", "--force")
        with tifffile.TiffFile("in.tif") as given, tifffile.TiffFile("out.tif") as made:
            assert made.pages[0].photometric == given.pages[0].photometric


@pytest.mark.parametrize(
    ("photometric", "extras"), [("minisblack", (0, 0, 0)), ("rgb", (0,)), ("rgb", (1,))]
)
def test_a_fourth_band_does_not_become_alpha(run, photometric, extras):
    bands = support.sample((8, 12, 4), np.uint8)
    tifffile.imwrite(
        "in.tif", bands, photometric=photometric, extrasamples=extras, planarconfig="contig"
    )
    assert not run("in.tif", "out.tif")
    with tifffile.TiffFile("out.tif") as file:
        assert (file.pages[0].photometric.name.lower(), file.pages[0].extrasamples) == (
            photometric,
            extras,
        )
    assert "write .tif" in run("in.tif", "out.png")


def test_what_would_be_read_in_part_is_refused(run, tmp_path):
    (tmp_path / "deep.png").write_bytes(imagecodecs.png_encode(PHOTO * np.uint16(257)))
    with tifffile.TiffWriter("pages.tif") as file:
        for plane in PHOTO.T:
            file.write(plane)
    assert "16-bit colours" in run("deep.png", "out.npy")
    assert "several images" in run("pages.tif", "out.npy")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.npy", "out.npy"], "cannot read"),
        (["cut.npy", "out.npy"], "cannot read"),
        (["in.png", "out.txt"], "must end in one of"),
        (["in.npy", "out.npy"], "with --layout (such as 'NCHW' or 'HWC') or --axes, or"),
        (["in.npy", "out.npy", "--layout=layout=x"], "--layout='layout=x': must be"),
        (["in.png", "out.npy", "--count-include-pad"], "--count-include-pad: applies to"),
        (["in.png", "out.npy", "--pad-value=1"], "--pad-value=1.0: applies only with --pad-mode="),
        (["in.png", "out.npy", "--stride=1x0"], "--stride=0: must be"),
        (["in.png", "out.npy", "--kernel=big"], "--kernel='big'"),
        (["in.png", "out.npy", "--kernel=99"], "no window fits"),
        (["in.png", "out.npy", "--threads=some"], "Invalid value for '--threads'"),
        (["in.png", "out.npy", "--wrong"], "No such option"),
        (["in.png", "out.png", "--op=sum"], "cannot hold uint64"),
        (["in.png", "absent/out.npy"], "its folder does not exist"),
        (["in.png", "cut.npy"], "--force replaces it"),
        (["in.png", "./in.png", "--force"], "would overwrite the input"),
        (["in.png", "link.png", "--force"], "would overwrite the input"),
        (["in.zarr", "in.zarr/c/out.npy"], "would overwrite the input"),
        (["in.png", "folder.zarr", "--force"], "only if it opens as a Zarr array"),
        (["in.png", "group.zarr", "--force"], "only if it opens as a Zarr array"),
        (["in.png", "long" * 99 + ".npy"], "cannot write"),
    ],
)
def test_errors_are_one_line_and_change_nothing(run, tmp_path, arguments, message):
    for kind in ("npy", "png", "zarr"):
        SAVE[kind](f"in.{kind}", PHOTO)
    (tmp_path / "cut.npy").write_bytes((tmp_path / "in.npy").read_bytes()[:200])
    (tmp_path / "link.png").symlink_to("in.png")
    (tmp_path / "folder.zarr").mkdir()
    zarr.create_array("group.zarr", name="kept", data=PHOTO)
    before = support.contents(tmp_path)
    assert message in (error := run(*arguments))
    assert error.isprintable()
    assert support.contents(tmp_path) == before


def test_a_failure_part_way_leaves_the_old_output(run, tmp_path, monkeypatch):
    monkeypatch.setattr(cli.arrays, "_SHARE_OF_MEMORY", 0)
    SAVE["zarr"]("in.zarr", PHOTO)
    arguments = "in.zarr", "out.zarr", "--axes=0,1", "--force", "--chunk-size=200B"
    assert not any([run(*arguments, "--kernel=2"), run(*arguments)])
    (tmp_path / "in.zarr/c/2/2/0").write_bytes(b"damaged")
    assert run(*arguments, "--kernel=1")
    support.assert_same(LOAD["zarr"]("out.zarr"), ps.max_pool(PHOTO, 3, layout="HWC"))


def test_nothing_is_unpickled(run, tmp_path):
    class Marker:
        def __reduce__(self):
            return open, ("unpickled", "w")

    np.save("objects.npy", np.array([Marker()] * 3))
    (tmp_path / "plain.npy").write_bytes(pickle.dumps(Marker()))
    (tmp_path / "coded.zarr").mkdir()
    (tmp_path / "coded.zarr/0").write_bytes(pickle.dumps(Marker()))
    metadata = {
        "zarr_format": 2,
        "shape": [3],
        "chunks": [3],
        "dtype": "<f4",
        "order": "C",
        "fill_value": 0,
    }
    (tmp_path / "coded.zarr/.zarray").write_text(
        json.dumps(metadata | {"compressor": {"id": "pickle"}, "filters": None})
    )
    assert all(
        "cannot read" in run(name, "out.npy") for name in ("objects.npy", "plain.npy", "coded.zarr")
    )
    assert not (tmp_path / "unpickled").exists()


def test_a_layout_may_be_spelled_as_tiff_and_ome_do(run):
    np.save("in.npy", PHOTO)
    assert not run("in.npy", "out.tif", "--layout=yxs")
    with tifffile.TiffFile("out.tif") as file:
        assert (file.series[0].axes, file.series[0].shape) == ("YXS", (6, 10, 3))


def test_help_shows_no_value_after_a_switch():
    (line,) = (line for line in support.command("run", "--help")[1] if "--ceil-mode" in line)
    assert line.split()[:2] == ["--ceil-mode", "Keep"]


def test_info():
    status, lines, errors = support.command("info")
    assert (status, errors) == (0, [])
    assert {line.split()[0] for line in lines} >= {"CPU", "Features", "OpenCL", "CUDA", "Cache"}
