"""FITS files, checked with Astropy."""

import numpy as np
import pytest
import tifffile
from astropy.io import fits
from astropy.nddata import CCDData, VarianceUncertainty
from numpy.testing import assert_allclose, assert_array_equal

import leastbias as lb

SCIENCE = np.arange(1.0, 49.0).reshape(6, 8)
FLAGS = np.tile(np.array([0, 1, 4, 5], "i2"), (6, 2))


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_extensions(path, *planes, **keywords):
    """Each plane is its name, its version and its values."""
    hdus = [fits.ImageHDU(values, name=name, ver=version) for name, version, values in planes]
    fits.HDUList([fits.PrimaryHDU(header=fits.Header(keywords)), *hdus]).writeto(path)


@pytest.mark.parametrize("path", ["a.fits", "a.fits.gz"])
@pytest.mark.parametrize(
    ("selector", "version"), [("", 1), ("[sci]", 1), ("[2]", 1), ("[SCI, 2]", 2), ("[3]", 2)]
)
def test_extension_is_selected_with_its_own_errors(path, selector, version):
    planes = [("ERR", 1, SCIENCE / 10), ("SCI", 1, SCIENCE), ("SCI", 2, 2 * SCIENCE)]
    write_extensions(path, *planes, ("ERR", 2, SCIENCE / 5))
    image = lb.read_image(path + selector)
    assert_array_equal(image.pixels, version * SCIENCE)
    assert_allclose(image.noise, version * SCIENCE / 10)
    assert image.location == f"{path}[SCI,{version}]"
    assert selector or "[SCI,2]" in image.notes[0]


@pytest.mark.parametrize("selector", ["[DQ]", "[0]", "[7]", "[SCI,2]", "[1:4,1:4]"])
def test_missing_extension_is_rejected(selector):
    write_extensions("a.fits", ("SCI", 1, SCIENCE))
    with pytest.raises(lb.InputError) as error:
        lb.read_image("a.fits" + selector)
    assert error.value.location == "a.fits" + selector


@pytest.mark.parametrize(("name", "power"), [("ERR", 1), ("VARIANCE", 2), ("IVAR", -2)])
def test_noise_conventions_give_standard_deviations(name, power):
    write_extensions("a.fits", ("SCI", 1, SCIENCE), (name, 1, (SCIENCE / 7) ** power))
    assert_allclose(lb.read_image("a.fits").noise, SCIENCE / 7)


def test_astropy_ccddata_is_read_with_its_variance_and_mask():
    variance = VarianceUncertainty(SCIENCE)
    CCDData(SCIENCE, unit="Jy", uncertainty=variance, mask=FLAGS == 1).write("a.fits")
    image = lb.read_image("a.fits")
    assert_allclose(image.noise, np.sqrt(SCIENCE))
    assert_array_equal(image.mask, FLAGS == 1)


def test_errors_are_converted_to_the_unit_of_the_image():
    write_extensions("a.fits", ("SCI", 1, SCIENCE), ("VAR", 1, 1e6 * SCIENCE))
    fits.setval("a.fits", "BUNIT", value="Jy", extname="SCI")
    fits.setval("a.fits", "BUNIT", value="mJy2", extname="VAR")
    assert_allclose(lb.read_image("a.fits").noise, np.sqrt(SCIENCE))
    fits.setval("a.fits", "BUNIT", value="K2", extname="VAR")
    with pytest.raises(lb.InputError) as error:
        lb.read_image("a.fits")
    assert error.value.location == "a.fits[VAR]"


def test_placeholder_errors_and_relative_weights_are_not_the_noise():
    write_extensions("a.fits", ("SCI", 1, SCIENCE), ("ERR", 1, 0 * SCIENCE), ("WHT", 1, FLAGS))
    image = lb.read_image("a.fits")
    assert image.noise is None
    assert_array_equal(image.mask, FLAGS == 0)


@pytest.mark.parametrize(
    ("keywords", "bad_values"),
    [({}, [1, 4, 5]), ({"SDQFLAGS": 4}, [4, 5]), ({"TELESCOP": "JWST"}, [1, 5])],
)
def test_quality_flags_follow_the_header(keywords, bad_values):
    write_extensions("a.fits", ("SCI", 1, SCIENCE), ("DQ", 1, FLAGS), **keywords)
    assert_array_equal(lb.read_image("a.fits").mask, np.isin(FLAGS, bad_values))


@pytest.mark.parametrize(("dtype", "blank_value"), [("i2", -32768), ("u2", 0)])
def test_blank_is_masked_and_restored_at_the_same_depth(dtype, blank_value):
    samples = np.where(FLAGS == 1, blank_value, SCIENCE).astype(dtype)
    hdu = fits.PrimaryHDU(samples)
    hdu.header["BLANK"] = -32768
    hdu.writeto("a.fits")
    image = lb.read_image("a.fits")
    assert_array_equal(image.mask, FLAGS == 1)
    lb.write_image("b.fits", SCIENCE, image)
    with fits.open("b.fits", ignore_blank=True) as hdus:
        assert (hdus[0].header["BITPIX"], hdus[0].header["BLANK"]) == (16, -32768)
        assert_array_equal(hdus[0].data, samples)


def test_saturation_and_plate_scale_are_read_from_the_primary_header():
    keywords = {"SATURATE": 40, "CTYPE1": "RA---TAN", "CD1_2": 0.2 / 3600, "CD2_1": -0.1 / 3600}
    write_extensions("a.fits", ("SCI", 1, SCIENCE.astype("u2")), **keywords)
    image = lb.read_image("a.fits")
    assert (image.saturation, image.encoding) == (40, "linear")
    lb.write_image("b.tif", image.pixels, image)
    with tifffile.TiffFile("b.tif") as file:
        assert_allclose(file.pages[0].resolution, [10, 5])
        assert file.imagej_metadata["unit"] == "arcsec"
        assert_array_equal(file.asarray(), SCIENCE[::-1])
    with pytest.raises(lb.InputError):
        lb.write_image("b.png", image.pixels, image)
