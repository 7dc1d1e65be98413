import numpy as np
import pytest
from numpy.testing import assert_allclose

import leastbias as lb
from imaging.scenes import (
    DISK,
    GAUSSIAN,
    compute_rms_error,
    create_disks,
    create_gaussian,
    observe_scene,
)
from leastbias.notes import capture_notes
from leastbias.reconstruction.imaging.psf import load_psf, smooth_noisy_wings

SHAPE = (99, 99)
STAR = create_gaussian(1.5, radius=12)
RADII = np.hypot(*np.mgrid[-12:13, -12:13])


def test_scaling_or_padding_changes_nothing():
    psf = load_psf(np.pad(7 * GAUSSIAN, ((0, 90), (3, 0))), None, SHAPE)
    assert_allclose(psf.values, GAUSSIAN)
    assert psf.origin == (5, 5)


def test_an_origin_outside_the_support_extends_it():
    psf = load_psf(np.pad(GAUSSIAN, 4), (1, 17), SHAPE)
    assert_allclose(psf.values, np.pad(GAUSSIAN, ((3, 0), (0, 3))))
    assert psf.origin == (0, 13)


def test_an_asymmetric_psf_is_not_flipped_and_origin_moves_the_scene():
    psf = np.zeros((7, 7))
    psf[2, 1:], psf[3:, 1] = 1, 1
    psf /= psf.sum()
    truth, image = observe_scene(create_disks(), psf, 0.003)
    centred = lb.deblur(image, psf, origin=(3, 3)).estimate
    assert compute_rms_error(centred, truth) < 0.3 * compute_rms_error(image, truth)
    moved = lb.deblur(image, psf, origin=(2, 1)).estimate
    wrong_way = compute_rms_error(moved[1:, 2:], centred[:-1, :-2])
    assert wrong_way > 5 * compute_rms_error(moved[:-1, :-2], centred[1:, 2:])


def test_named_psfs_have_their_stated_sizes():
    def compute_covariance(name):
        values, origin = load_psf(name, None, SHAPE)
        offsets = np.indices(values.shape).reshape(2, -1) - np.array(origin)[:, None]
        return (offsets * values.ravel()) @ offsets.T

    assert_allclose(compute_covariance("gaussian:2"), 4 * np.eye(2), atol=0.01)
    assert_allclose(compute_covariance("Disk:6"), 9 * np.eye(2), atol=0.15)
    direction = np.array([-0.5, np.sqrt(0.75)])
    expected = 12 * np.outer(direction, direction)
    assert_allclose(compute_covariance("motion:12,30"), expected, atol=0.25)


@pytest.mark.parametrize("pedestal", [-30, 20, 5000])
def test_a_pedestal_is_subtracted_and_noted(pedestal):
    measured = np.random.default_rng(0).normal(4e4 * STAR + pedestal, 3)
    with capture_notes() as notes:
        psf = load_psf(measured, None, SHAPE)
    assert psf.values.max() == pytest.approx(STAR.max(), rel=0.02)
    assert len(notes) == 1


@pytest.mark.parametrize(
    "values",
    [np.ones((9, 9)), DISK, create_gaussian(3, radius=4), 1 / (1 + RADII**2), STAR],
    ids=["box", "disk", "truncated", "lorentzian", "gaussian"],
)
def test_true_wings_are_not_taken_for_a_pedestal(values):
    assert_allclose(load_psf(values, None, SHAPE).values, values / values.sum())


@pytest.mark.parametrize(("fraction", "distance"), [(0.08, 9), (0.25, 7), (0.45, 7)])
def test_a_neighbour_does_not_move_the_origin(fraction, distance):
    assert load_psf(STAR + fraction * np.roll(STAR, distance, 0), None, SHAPE).origin == (12, 12)


def test_a_double_exposure_keeps_its_centroid():
    assert load_psf(STAR + np.roll(STAR, 8, 0), None, SHAPE).origin == (16, 12)


def test_noisy_wings_become_non_negative_without_gaining_flux():
    measured = np.random.default_rng(0).normal(STAR, 0.01 * STAR.max())
    values = smooth_noisy_wings(load_psf(measured, None, SHAPE)).values
    assert values.min() == 0
    assert values[RADII > 6].sum() < 0.01 < measured.clip(0)[RADII > 6].sum() / 10
