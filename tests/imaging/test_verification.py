import numpy as np
import pytest

import leastbias as lb
from imaging.scenes import GAUSSIAN, create_disks, create_gaussian, observe_scene
from leastbias.reconstruction.imaging.verification import find_discrepancies

PHOTOGRAPH = observe_scene(create_disks(106, 106), noise=0.003)[1]
STARS = np.full((90, 90), 30.0)
STARS[25:80:20, 25:80:20] += np.geomspace(5e3, 5e4, 9).reshape(3, 3)
STAR_COUNTS = np.random.default_rng(0).poisson(observe_scene(STARS, noise=0)[1])


@pytest.mark.parametrize("image", [PHOTOGRAPH, STAR_COUNTS], ids=["photograph", "stars"])
def test_a_psf_that_the_data_contradict_raises(image):
    with pytest.raises(lb.InputError) as error:
        lb.deblur(image, create_gaussian(2.6, radius=10))
    assert error.value.parameter == "psf"


@pytest.mark.parametrize("noise", [1e-3, 1e-9, np.full(PHOTOGRAPH.shape, 3e-4)])
def test_understated_noise_raises(noise):
    with pytest.raises(lb.InputError) as error:
        lb.deblur(PHOTOGRAPH, GAUSSIAN, noise=noise)
    assert error.value.parameter == "noise"


def test_gaps_and_unblurred_texture_are_not_taken_for_understated_noise():
    rng = np.random.default_rng(2)
    gaps = rng.random(PHOTOGRAPH.shape) < 0.1
    assert not lb.deblur(PHOTOGRAPH, GAUSSIAN, noise=0.003, mask=gaps).notes
    assert not lb.deblur(rng.random((40, 40)), [[1]], noise=0.01).notes


def test_a_hot_pixel_among_stars_is_tolerated():
    image = STAR_COUNTS.copy()
    image[10, 30] += 2000
    assert lb.deblur(image, GAUSSIAN).estimate.sum() == pytest.approx(image.sum(), rel=0.005)


def test_a_blank_border_under_a_bright_sky_raises_unless_it_is_masked():
    image = np.pad(np.random.default_rng(0).poisson(STAR_COUNTS + 50), ((0, 0), (0, 12)))
    with pytest.raises(lb.InputError) as error:
        lb.deblur(image, GAUSSIAN)
    assert error.value.parameter == "image"
    assert not lb.deblur(image, GAUSSIAN, mask=image == 0).notes


def test_a_given_alpha_gives_notes_in_place_of_errors():
    assert lb.deblur(STAR_COUNTS, GAUSSIAN, alpha=100).notes


@pytest.fixture(scope="module")
def check_scene():
    """Return a function that verifies the star field's scene after multiplication by factors."""
    result = lb.deblur(STAR_COUNTS, GAUSSIAN)
    problem, fit = result._problem, result._fits[-1]

    def check(factors):
        scene = fit.tile_fits[0].scene.copy()
        scene[problem.tiles[0].interior] *= factors
        altered = fit._replace(tile_fits=[fit.tile_fits[0]._replace(scene=scene)])
        prediction = problem.predict_data(altered)
        return find_discrepancies(
            problem.measurement, prediction, result.psf, is_noise_specified=False
        )

    return check


def test_a_lost_source_is_located(check_scene):
    factors = np.ones(STAR_COUNTS.shape)
    assert not check_scene(factors)
    factors[17:24, 37:44] = 0.2
    discrepancy = check_scene(factors)[0]
    assert discrepancy.is_fatal
    assert discrepancy.location == "pixel (20, 40)"


@pytest.mark.parametrize("factor", [0.95, 1.05])
def test_a_change_of_total_flux_is_found(check_scene, factor):
    assert [discrepancy.is_fatal for discrepancy in check_scene(factor)] == [True]
