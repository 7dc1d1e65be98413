"""The accuracy of `lb.deblur` on star fields and count images."""

from itertools import islice
from typing import NamedTuple

import numpy as np

import leastbias as lb
from harness.jobs import CORPUS, Table
from inputs.sources import PSF_ERRORS, compute_rms_error, create_cases, find_lost_stars
from peers.images import iterate_richardson_lucy

# The constants of `imaging.sources` were chosen on seeds 0 to 239.
FIRST_SEED = 1000
MIN_FLUX_PHOTONS = 22_500  # above the sky; then 2% is three standard errors of the sources' count
MAX_RICHARDSON_LUCY_ITERATIONS = 2000
# Row and column of the field stars of M51 that are isolated and peak above 900 counts.
M51_STARS = [(188, 347), (66, 378), (273, 403), (409, 441), (130, 223), (61, 464), (225, 58)]
M51_STARS += [(231, 346), (433, 162)]
STAR_RADIUS = 7


class Score(NamedTuple):
    log_error_ratio: float
    flux_error: float
    star_count: int
    lost_count: int
    peer_lost_count: int
    failure_count: int


def run_best_richardson_lucy(case):
    """Return the iterate of minimum error, with mirrored edges."""
    margin = 16
    iterates = iterate_richardson_lucy(
        np.pad(case.counts.astype(float), margin, "symmetric"), case.psf
    )
    best_error, best_iteration, best_estimate = np.inf, 0, None
    for iteration, estimate in enumerate(islice(iterates, MAX_RICHARDSON_LUCY_ITERATIONS)):
        interior = estimate[margin:-margin, margin:-margin]
        error = compute_rms_error(interior, case.truth)
        if error < best_error:
            best_error, best_iteration, best_estimate = error, iteration, interior.copy()
        if iteration > 1.5 * best_iteration + 20:
            break
    return best_estimate


def score_case(case):
    try:
        estimate, failure_count = lb.deblur(case.counts, case.psf).estimate, 0
    except (lb.InputError, lb.NotConverged):
        estimate, failure_count = case.counts.astype(float), 1
    peer_estimate = run_best_richardson_lucy(case)
    ratio = compute_rms_error(estimate, case.truth) / compute_rms_error(peer_estimate, case.truth)
    flux, flux_error = np.sum(case.truth - case.sky), 0.0
    if flux > MIN_FLUX_PHOTONS and 0.02 * flux > 3 * np.sqrt(case.counts.sum()):
        flux_error = abs(estimate.sum() - case.truth.sum()) / flux
    is_lost, is_lost_by_peer = (find_lost_stars(case, image) for image in (estimate, peer_estimate))
    counts = len(is_lost), is_lost.sum(), is_lost_by_peer.sum(), failure_count
    return Score(np.log(ratio), flux_error, *counts)


def compare_accuracy(scene_kinds):
    cases = [case for case in create_cases(FIRST_SEED) if case.scene_kind in scene_kinds]
    scores = np.array([score_case(case) for case in cases])
    groups = {f"all {len(cases)}": np.ones(len(cases), bool)}
    groups |= {kind: [case.scene_kind == kind for case in cases] for kind in scene_kinds}
    groups |= {f"{name} PSF": [case.psf_error == name for case in cases] for name in PSF_ERRORS}
    for peak in sorted({case.peak for case in cases}):
        groups[f"peak {peak:.2g}"] = [case.peak == peak for case in cases]
    rows = []
    for name, mask in groups.items():
        log_ratios, flux_errors, *counts = scores[mask].T
        ratios = np.exp([log_ratios.mean(), log_ratios.max()])
        rows.append([name, *ratios, f"{flux_errors.max():.2%}", *(int(c.sum()) for c in counts)])
    header = ["Cases", "Error / RL's", "Worst", "Flux error", "Stars", "Lost", "By RL", "Rejected"]
    return Table(header, rows)


def crop_star(image, row, column, radius=STAR_RADIUS):
    return image[row - radius : row + radius + 1, column - radius : column + radius + 1]


def deblur_m51(psf_stars):
    """Use each field star as the PSF, and compare all the stars before and after."""
    from astropy.io import fits

    image = fits.getdata(CORPUS / "reconstruction" / "m51.fits")
    skies = [np.median(crop_star(image, *star)) for star in M51_STARS]

    def measure_fluxes(frame, radius):
        stars = zip(M51_STARS, skies, strict=True)
        return np.array([np.sum(crop_star(frame, *star, radius) - sky) for star, sky in stars])

    rows, fluxes = [], measure_fluxes(image, STAR_RADIUS)
    for row, column in psf_stars:
        star = crop_star(image, row, column)
        estimate = lb.deblur(image, star - np.median(star)).estimate
        flux_errors = measure_fluxes(estimate, STAR_RADIUS) / fluxes - 1
        cells = estimate.sum() / image.sum() - 1, np.abs(flux_errors).max()
        core_fraction = np.median(measure_fluxes(estimate, 1) / fluxes)
        rows.append([f"{row}, {column}", *(f"{cell:.2%}" for cell in cells), core_fraction])
    core_fraction = np.median(measure_fluxes(image, 1) / fluxes)
    summary = f"In the data, the central 3 × 3 pixels hold {core_fraction:.2f} of a star's flux."
    return Table(["PSF star", "Total flux error", "Worst star's", "Flux in 3 × 3"], rows, summary)
