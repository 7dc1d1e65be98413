"""`deblur_file` and the command, against `deblur` on the arrays that the files hold."""

import json
import subprocess
import sys

import numpy as np
import pytest
import tifffile
from astropy.io import fits
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from PIL.PngImagePlugin import PngInfo
from scipy.signal import convolve2d

import leastbias as lb
from leastbias.io.images import ImageFile

PSF = np.array([[0, 51, 0, 0, 0], [0, 255, 204, 102, 51], [0, 102, 0, 0, 0]], np.uint8)
ORIGIN = (1, 1)
SCENE = np.kron(np.random.default_rng(0).uniform(60, 200, (5, 6)), np.ones((8, 8)))
NOISE = np.linspace(1, 3, 40)[:, None] * np.ones(48)
BLURRED = convolve2d(SCENE, np.pad(PSF, [(0, 0), (2, 0)]) / PSF.sum(), "same", "symm")
BLURRED += np.random.default_rng(1).normal(0, NOISE)
CODES = np.rint(BLURRED).astype(np.uint8)


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_fits(path, **planes):
    hdus = [fits.ImageHDU(values, name=name) for name, values in planes.items()]
    fits.HDUList([fits.PrimaryHDU(header=fits.Header({"OBJECT": "M1"})), *hdus]).writeto(path)


def deblur_linear(pixels, **options):
    return lb.deblur(pixels, PSF, origin=ORIGIN, encoding="linear", **options).estimate


@pytest.mark.parametrize(
    "noise_arguments",
    ["", "--noise a.fits", "--noise a.fits[err]", "--noise w.fits[WHT]", "--noise rms.tif"],
)
def test_command_uses_the_error_and_quality_planes(run, noise_arguments):
    flags = np.zeros(BLURRED.shape, "i2")
    flags[10, 20] = 4
    write_fits("a.fits", SCI=BLURRED + 1e4 * flags, ERR=NOISE, DQ=flags, PSF=PSF)
    write_fits("w.fits", WHT=NOISE**-2)
    tifffile.imwrite("rms.tif", NOISE[::-1])
    arguments = f"a.fits --psf a.fits[PSF] --origin 1,1 {noise_arguments} -o b.fits --json"
    summary = json.loads(run("deblur", *arguments.split()).stdout)
    pixels, header = fits.getdata("b.fits", header=True)
    assert_allclose(pixels, deblur_linear(BLURRED, noise=NOISE, mask=flags > 0), atol=0.05)
    assert header["OBJECT"] == "M1"
    assert any("a.fits[DQ]" in note for note in summary["notes"])


@pytest.mark.parametrize("noise", ["a.fits", "other.fits", "a.fits[SCI]", "loud"])
def test_a_science_plane_is_never_the_noise(noise):
    write_fits("a.fits", SCI=BLURRED - 100)
    write_fits("other.fits", SCI=SCENE)
    with pytest.raises(lb.InputError) as error:
        lb.deblur_file("a.fits", PSF, noise=noise)
    assert error.value.parameter == "noise"


def test_missing_errors_mask_and_zero_errors_do_not():
    errors = NOISE.copy()
    errors[5, 5], errors[0, 9] = np.nan, 0
    write_fits("a.fits", SCI=BLURRED, ERR=errors)
    expected = deblur_linear(BLURRED, noise=NOISE, mask=np.isnan(errors))
    assert_allclose(lb.deblur_file("a.fits", PSF, origin=ORIGIN).estimate, expected, atol=0.05)


def test_psf_file_is_matched_to_a_fits_image_as_displayed():
    fits.writeto("a.fits", BLURRED)
    Image.fromarray(np.pad(PSF[::-1], [(2, 0), (0, 0)])).save("psf.png")
    result = lb.deblur_file("a.fits", "psf.png", origin=(3, 1))
    expected = lb.deblur(BLURRED, np.pad(PSF, [(0, 2), (0, 0)]), origin=ORIGIN, encoding="linear")
    assert_allclose(result.estimate, expected.estimate, atol=0.05)


def test_psf_file_is_matched_to_a_rotated_photograph_as_displayed():
    tifffile.imwrite("a.tif", CODES, extratags=[(274, "H", 1, 6, True)])
    Image.fromarray(np.rot90(PSF, -1)).save("psf.png")
    result = lb.deblur_file("a.tif", "psf.png", origin=(1, 1), encoding="linear")
    assert_allclose(result.estimate, deblur_linear(CODES), atol=0.05)


def test_psf_is_rejected_if_transparent_but_not_if_opaque():
    fits.writeto("a.fits", BLURRED)
    white = np.full_like(PSF, 255)
    Image.fromarray(np.dstack([white, PSF])).save("transparent.png")
    with pytest.raises(lb.InputError) as error:
        lb.deblur_file("a.fits", "transparent.png")
    assert error.value.parameter == "psf"
    Image.fromarray(np.dstack([PSF[::-1], white])).save("opaque.png")
    result = lb.deblur_file("a.fits", "opaque.png", origin=ORIGIN)
    assert_allclose(result.estimate, deblur_linear(BLURRED), atol=0.05)


def test_no_data_pixels_do_not_affect_the_estimate():
    mask = np.zeros(BLURRED.shape, bool)
    mask[12:15, 20:24] = True
    tag = (42113, "s", 0, "-9999", True)
    tifffile.imwrite("a.tif", np.where(mask, -9999, BLURRED), extratags=[tag])
    result = lb.deblur_file("a.tif", PSF, origin=ORIGIN, encoding="linear")
    assert_allclose(result.estimate, deblur_linear(BLURRED, mask=mask), atol=0.05)


def test_saturation_is_taken_from_the_header():
    clipped = np.minimum(BLURRED, 170 + np.random.default_rng(2).random(BLURRED.shape))
    fits.writeto("a.fits", clipped, fits.Header({"SATURATE": 170}))
    estimate = lb.deblur_file("a.fits", PSF, origin=ORIGIN).estimate
    assert_allclose(estimate, deblur_linear(clipped, saturation=170), atol=0.05)
    assert np.abs(estimate - deblur_linear(clipped)).max() > 1


def test_encoding_is_taken_from_the_file_unless_it_is_given():
    chunks = PngInfo()
    chunks.add(b"sRGB", b"\0")
    Image.fromarray(CODES).save("a.png", pnginfo=chunks)
    assert lb.deblur_file("a.png", PSF, origin=ORIGIN).encoding == "srgb"
    assert lb.deblur_file("a.png", PSF, origin=ORIGIN, encoding="linear").encoding == "linear"


def test_command_passes_alpha_through(run):
    Image.fromarray(np.dstack([CODES, CODES[::-1]])).save("a.png")
    Image.fromarray(PSF).save("psf.png")
    run("deblur", "a.png", "--psf", "psf.png", "--origin", "1,1", "-o", "b.png")
    with Image.open("b.png") as file:
        samples = np.asarray(file)
    assert_array_equal(samples[..., 1], CODES[::-1])
    assert np.std(samples[..., 0] - SCENE) < 0.6 * np.std(CODES - SCENE)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".fits", ".fits.gz"])
def test_truncated_file_is_rejected(run, tmp_path, suffix):
    path, like = tmp_path / f"a{suffix}", ImageFile(np.tile(CODES, (3, 3)), "PNG")
    lb.write_image(path, like.pixels, like)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    result = run("deblur", path, "--psf", "disk:2", "-o", "b.png")
    assert result.exit_code == 2
    assert path.name in result.stderr
    assert not (tmp_path / "b.png").exists()


@pytest.mark.parametrize(
    ("arguments", "named_in_error"),
    [
        ("a.tif -o a.tif", "a.tif"),
        ("a.fits[SCI] -o a.fits", "a.fits"),
        ("a.tif --noise a.fits[ERR] -o a.fits", "a.fits"),
        ("a.tif -o b.png", "float64"),
        ("a.tif -o b.gif", "b.gif"),
        ("a.tif[1]", "[1]"),
        ("a.tif --plot b.png --levels b.png", "--levels"),
        ("a.tif --noise loud", "--noise"),
        ("a.tif --origin 1", "--origin"),
        ("absent.png", "absent.png"),
    ],
)
def test_invalid_commands_are_rejected(run, arguments, named_in_error):
    tifffile.imwrite("a.tif", BLURRED)
    write_fits("a.fits", SCI=BLURRED, ERR=NOISE)
    result = run("deblur", "--psf", "disk:2", *arguments.split())
    assert result.exit_code == 2
    assert named_in_error in result.stderr


def test_tiff_without_its_directory_gets_one_line_of_error(tmp_path):
    path = tmp_path / "a.tif"
    Image.fromarray(CODES).save(path, compression="tiff_lzw")
    path.write_bytes(path.read_bytes()[:500])
    # In a subprocess, since pytest would capture what tifffile logs.
    command = [sys.executable, "-m", "leastbias", "deblur", path, "--psf", "disk:2"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 2
    assert len(result.stderr.splitlines()) == 1


def test_a_stated_no_data_value_masks_a_blank_border(run, tmp_path):
    from astropy.io import fits

    rows, columns = np.mgrid[:64, :64]
    star = 2e4 / (8 * np.pi) * np.exp(-((rows - 30) ** 2 + (columns - 36) ** 2) / 8)
    pixels = np.random.default_rng(0).poisson(star + 200).astype(np.float32)
    pixels[:, :8] = 0
    fits.writeto(tmp_path / "frame.fits", pixels)
    arguments = ["deblur", tmp_path / "frame.fits", "--psf", "gaussian:2"]
    assert "--no-data" in run(*arguments).stderr
    assert run(*arguments, "--no-data", 0, "-o", tmp_path / "sharp.fits").exit_code == 0
    flux = (fits.getdata(tmp_path / "sharp.fits")[27:34, 33:40] - 200).sum()
    assert flux == pytest.approx(2e4, rel=0.05)
