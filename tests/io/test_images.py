"""PNG, JPEG and TIFF files, checked with Pillow and tifffile."""

import struct
import zlib
from dataclasses import replace

import numpy as np
import pytest
import tifffile
from astropy.io import fits
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageCms, ImageOps
from PIL.PngImagePlugin import PngInfo

import leastbias as lb
from leastbias.io.images import ImageFile

GRADIENT = np.add.outer(np.arange(24) * 6, np.arange(32) * 3).astype(np.uint8)


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def create_samples(dtype, shape=(9, 7)):
    return np.random.default_rng(0).uniform(1, 255 if dtype == "u1" else 3e4, shape).astype(dtype)


def copy_image(source, target):
    image = lb.read_image(source)
    lb.write_image(target, image.pixels.astype(float), image)
    return image


def encode_rgb_png(width, height, bit_depth, data):
    chunks = [b"IHDR" + struct.pack(">2I5B", width, height, bit_depth, 2, 0, 0, 0), b"IDAT" + data]
    body = (struct.pack(f">I{len(c)}sI", len(c) - 4, c, zlib.crc32(c)) for c in [*chunks, b"IEND"])
    return b"\x89PNG\r\n\x1a\n" + b"".join(body)


@pytest.mark.parametrize(
    ("suffix", "dtype", "channels"),
    [
        *[(".png", "u1", ()), (".png", "u1", (3,)), (".png", "u2", ()), (".png", "u2", (3,))],
        *[(".tif", "u2", (3,)), (".tif", "f4", ()), (".TIFF", "f8", (2,)), (".tif", "u1", (4,))],
        *[(".fits", "u2", ()), (".fits", "i2", ()), (".fits.gz", "f4", (3,))],
    ],
)
def test_depth_and_channels_survive_a_round_trip(suffix, dtype, channels):
    like = ImageFile(create_samples(dtype, (9, 7, *channels)), "PNG", is_rgb=channels == (3,))
    lb.write_image(f"a{suffix}", like.pixels, like)
    expected = like.pixels[::-1] if "fits" in suffix else like.pixels
    assert_array_equal(lb.read_image(f"a{suffix}").pixels, expected, strict=True)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("source", ["a.jpg", "a.png", "a.tif"])
def test_every_format_displays_as_the_source_does(source, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    stored = Image.fromarray(np.dstack([GRADIENT] * 3))
    stored.save(source, exif=exif, quality=95, compression="jpeg")
    stored.getexif()[274] = orientation
    expected = np.asarray(ImageOps.exif_transpose(stored), float)[..., 0]
    for target in ("b.jpg", "b.png", "b.tif"):
        assert copy_image(source, target).pixels.shape == (*GRADIENT.shape, 3)
        with Image.open(target) as file:
            assert_allclose(np.asarray(ImageOps.exif_transpose(file))[..., 0], expected, atol=5)
    copy_image(source, "b.fits")
    assert_allclose(fits.getdata("b.fits")[0, ::-1], expected, atol=5)


TIFF_LAYOUTS = {
    "miniswhite": ("u2", (9, 7), {"photometric": "miniswhite"}),
    "lzw": ("u2", (9, 7, 3), {"compression": "lzw"}),
    "planar": ("u2", (3, 9, 7), {"photometric": "rgb", "planarconfig": "separate"}),
    "extra band": ("u1", (9, 7, 4), {"photometric": "rgb", "extrasamples": [0]}),
    "alpha and band": ("u1", (9, 7, 5), {"photometric": "rgb", "extrasamples": [2, 0]}),
    "three bands": ("u2", (9, 7, 3), {"photometric": "minisblack", "planarconfig": "contig"}),
    "big-endian": ("f4", (9, 7), {"byteorder": ">", "resolution": (300, 150)}),
    "imagej": (
        "u2",
        (3, 9, 7),
        {
            "imagej": True,
            "resolution": (8, 4),
            "metadata": {"unit": "um", "axes": "CYX", "Labels": ["DAPI", "GFP", "RFP"]},
        },
    ),
    "imagej palette": (
        "u1",
        (9, 7),
        {"imagej": True, "colormap": np.outer([0, 256, 0], np.arange(256)).astype("u2")},
    ),
    "ome": ("u2", (2, 9, 7), {"ome": True, "metadata": {"axes": "CYX", "PhysicalSizeX": 0.1}}),
    "geotiff": ("i2", (9, 7), {"extratags": [(33550, "d", 3, (30.0, 30.0, 0.0), True)]}),
}


def describe_tiff(path):
    with tifffile.TiffFile(path) as file:
        page = file.pages[0]
        ome = file.is_ome and tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
        return [
            *(file.series[0].axes, page.photometric, page.bitspersample, page.extrasamples),
            *(page.resolution, page.resolutionunit, page.tags.valueof(33550)),
            *(file.imagej_metadata, ome and (ome["PhysicalSizeX"], ome["Channel"])),
        ]


@pytest.mark.parametrize("name", TIFF_LAYOUTS)
def test_tiff_layout_and_calibration_are_preserved(name):
    dtype, shape, options = TIFF_LAYOUTS[name]
    samples = create_samples(dtype, shape)
    tifffile.imwrite("a.tif", samples, **options)
    copy_image("a.tif", "b.tif")
    assert_array_equal(tifffile.imread("b.tif"), samples, strict=True)
    assert describe_tiff("b.tif") == describe_tiff("a.tif")


def test_ome_output_does_not_refer_to_the_input_file():
    tifffile.imwrite("a.ome.tif", GRADIENT, metadata={"UUID": "urn:uuid:1"})
    reference = '><UUID FileName="a.ome.tif">urn:uuid:1</UUID></TiffData>'
    xml = tifffile.tiffcomment("a.ome.tif").replace('PlaneCount="1"/>', reference)
    assert "FileName" in xml
    tifffile.tiffcomment("a.ome.tif", xml)
    lb.write_image("b.ome.tif", GRADIENT // 2, lb.read_image("a.ome.tif"))
    assert "FileName" not in tifffile.tiffcomment("b.ome.tif")
    assert_array_equal(tifffile.imread("b.ome.tif"), GRADIENT // 2)


def test_miniswhite_is_read_as_light():
    tifffile.imwrite("a.tif", GRADIENT, photometric="miniswhite")
    assert_array_equal(lb.read_image("a.tif").pixels, 255 - GRADIENT)


def test_associated_alpha_is_divided_out_and_restored():
    samples = np.dstack([GRADIENT // 5] * 3 + [np.full_like(GRADIENT, 51)])
    tifffile.imwrite("a.tif", samples, extrasamples=["assocalpha"])
    assert_array_equal(copy_image("a.tif", "b.tif").pixels, 5 * samples[..., :3])
    assert_array_equal(tifffile.imread("b.tif"), samples)
    assert describe_tiff("b.tif") == describe_tiff("a.tif")


def test_12_bit_tiff_saturates_and_clips_at_4095():
    tifffile.imwrite("a.tif", GRADIENT.astype("u2") * 17, bitspersample=12)
    image = lb.read_image("a.tif")
    assert image.saturation == 4095
    with pytest.warns(UserWarning, match="4095"):
        lb.write_image("b.tif", image.pixels * 2.0, image)
    assert_array_equal(tifffile.imread("b.tif"), np.minimum(image.pixels * 2, 4095))
    assert describe_tiff("b.tif") == describe_tiff("a.tif")


@pytest.mark.parametrize(("tag_value", "expected"), [(250, 250), (100, None)])
def test_max_sample_value_is_the_saturation_unless_pixels_exceed_it(tag_value, expected):
    tifffile.imwrite("a.tif", GRADIENT, extratags=[(281, "H", 1, tag_value, True)])
    assert lb.read_image("a.tif").saturation == expected


def test_pixel_size_is_converted_between_formats():
    options = {"imagej": True, "resolution": (8, 4), "metadata": {"unit": "um"}}
    tifffile.imwrite("a.tif", GRADIENT, **options)
    copy_image("a.tif", "b.png")
    with Image.open("b.png") as file:
        assert_allclose(file.info["dpi"], [8 * 25400, 4 * 25400])
    copy_image("a.tif", "b.fits")
    header = fits.getheader("b.fits")
    assert (header["CDELT2"], header["CUNIT2"]) == (pytest.approx(0.25e-6), "m")
    copy_image("b.png", "c.tif")
    with tifffile.TiffFile("c.tif") as file:
        assert_allclose(file.pages[0].get_resolution("micrometer"), [8, 4])
    with pytest.raises(lb.InputError) as error:
        copy_image("a.tif", "b.jpg")  # 203,200 dpi overflows its field
    assert error.value.location == "b.jpg"


def test_no_data_pixels_are_masked_and_restored():
    samples = np.where(GRADIENT % 7 == 0, 0, GRADIENT)
    tifffile.imwrite("a.tif", samples, extratags=[(42113, "s", 0, "0", True)])
    image = lb.read_image("a.tif")
    assert_array_equal(image.mask, samples == 0)
    lb.write_image("b.tif", np.where(image.mask, 99.0, -5.0), image)
    assert_array_equal(lb.read_image("b.tif").mask, image.mask)


@pytest.mark.parametrize(
    ("chunk", "expected"),
    [
        ((b"sRGB", b"\0"), "srgb"),
        ((b"gAMA", struct.pack(">I", 45455)), "srgb"),
        ((b"gAMA", struct.pack(">I", 100000)), "linear"),
        ((b"tEXt", b"Title\0none"), None),
    ],
)
def test_png_encoding_is_read_and_preserved(chunk, expected):
    chunks = PngInfo()
    chunks.add(*chunk)
    Image.fromarray(GRADIENT).save("a.png", pnginfo=chunks)
    assert copy_image("a.png", "b.png").encoding == expected
    assert lb.read_image("b.png").encoding == expected


def test_jpeg_encoding_and_tables_are_read():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    table, rgb = list(range(1, 65)), Image.fromarray(np.dstack([GRADIENT] * 3))
    rgb.save("a.jpg", qtables=[table], icc_profile=profile)
    image = lb.read_image("a.jpg")
    assert image.encoding == "srgb"
    assert image.jpeg_tables[0].ravel().tolist() == table
    rgb.save("a.tif", compression="jpeg", quality=50)
    # The first row of the luminance table in Annex K of the JPEG standard.
    assert lb.read_image("a.tif").jpeg_tables[0][0].tolist() == [16, 11, 10, 16, 24, 40, 51, 61]


def test_16_bit_colour_png_keeps_its_low_bytes_and_metadata(tmp_path):
    samples = np.random.default_rng(0).integers(1, 65536, (9, 7, 3)).astype(">u2")
    scanlines = b"".join(b"\0" + row.tobytes() for row in samples)
    (tmp_path / "a.png").write_bytes(encode_rgb_png(7, 9, 16, zlib.compress(scanlines)))
    image = lb.read_image("a.png")
    like = replace(image, alpha=image.pixels[..., 0], icc_profile=b"IDAT profile", orientation=6)
    lb.write_image("b.png", like.pixels, like)
    copy = lb.read_image("b.png")
    assert_array_equal(copy.pixels, samples)
    assert_array_equal(copy.alpha, samples[..., 0])
    assert (copy.icc_profile, copy.orientation) == (b"IDAT profile", 6)


@pytest.mark.parametrize(("side", "bit_depth"), [(9000, 16), (90000, 8), (20, 16)])
def test_png_without_data_is_rejected(tmp_path, side, bit_depth):
    (tmp_path / "a.png").write_bytes(encode_rgb_png(side, side, bit_depth, b""))
    with pytest.raises(lb.InputError) as error:
        lb.read_image("a.png")
    assert ("67,108,864" in str(error.value)) == (side > 8192)


@pytest.mark.parametrize(
    ("shape", "photometric"),
    [((9, 7, 4), "separated"), ((9, 7, 3), "cielab"), ((3, 9, 7), "minisblack")],
)
def test_other_colour_spaces_and_stacks_are_rejected(shape, photometric):
    tifffile.imwrite("a.tif", create_samples("u1", shape), photometric=photometric)
    with pytest.raises(lb.InputError) as error:
        lb.read_image("a.tif")
    assert error.value.location == "a.tif"


@pytest.mark.parametrize(
    ("like", "path"),
    [
        (ImageFile(create_samples("f4"), "TIFF"), "b.png"),
        (ImageFile(create_samples("u2"), "TIFF"), "b.jpg"),
        (ImageFile(create_samples("u2"), "TIFF", bit_depth=12), "b.png"),
        (ImageFile(create_samples("u1", (9, 7, 3)), "TIFF", is_rgb=False), "b.png"),
        (ImageFile(GRADIENT, "PNG", alpha=GRADIENT), "b.fits"),
    ],
)
def test_lossy_conversions_are_rejected(tmp_path, like, path):
    with pytest.raises(lb.InputError) as error:
        lb.write_image(path, like.pixels, like)
    assert error.value.location == path
    assert not list(tmp_path.iterdir())
