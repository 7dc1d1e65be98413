"""Fit the table in `imaging/denoising/parameters.py`: python benchmarks/fit_denoiser.py [STEPS].

The objective is the mean PSNR over blurred, noisy crops of the training images, a fifth of them in
sRGB. It is maximised by simultaneous-perturbation stochastic approximation (Spall 1992), starting
from the table in the source. The script prints the new table, and both tables' scores on images
that it did not train on. Copy the table only if it gains on those.
"""

import sys
from itertools import product

import numpy as np

from inputs.photographs import BLURS, NOISE_LEVELS, compute_psnr, load_grey_image, observe_scene
from leastbias.reconstruction.imaging.denoising.parameters import (
    FITTED_PARAMETERS,
    DenoiserParameters,
)
from leastbias.reconstruction.imaging.estimation.measurement import Metadata, fit_measurement
from leastbias.reconstruction.imaging.problem import ImageProblem
from leastbias.reconstruction.imaging.psf import load_psf

TRAINING_IMAGES = (
    "brick",
    "chelsea",
    "coffee",
    "coins",
    "gravel",
    "moon",
    "page",
    "retina",
    "text",
)
VALIDATION_IMAGES = ("rocket", "immunohistochemistry", "clock")
SIDE, SRGB_FRACTION = 128, 0.2
PERTURBATION, LEARNING_RATE, MAX_DIFFERENCE = 0.05, 0.03, 0.5  # relative, relative per dB, and dB
MIN_COEFFICIENT_SCALE = 0.3  # a coefficient near zero is perturbed as one of this size


def perturb_parameters(offsets):
    """Return the table with each number moved by its offset. A scalar stays positive."""
    remaining, fields = iter(offsets.tolist()), []
    for value in FITTED_PARAMETERS:
        if isinstance(value, tuple):
            scales = [max(abs(number), MIN_COEFFICIENT_SCALE) for number in value]
            fields.append(
                tuple(x + s * next(remaining) for x, s in zip(value, scales, strict=True))
            )
        else:
            fields.append(value * float(np.exp(next(remaining))))
    return DenoiserParameters(*fields)


def score_parameters(parameters, scene, blur, noise, is_srgb):
    truth, image, values = observe_scene(scene, blur, noise, SIDE, is_srgb=is_srgb)
    psf = load_psf(values, None, image.shape)
    metadata = Metadata(image.dtype, None, "srgb" if is_srgb else "linear", None, None)
    problem = ImageProblem.from_measurement(fit_measurement(image[None], psf, metadata), psf)
    fit = problem.fit_levels("auto", parameters, None)[-1]
    return compute_psnr(
        problem.create_level(fit, problem.predict_data(fit), image.shape).estimate, truth
    )


def fit_parameters(step_count):
    rng = np.random.default_rng(0)
    scenes = [load_grey_image(name) for name in TRAINING_IMAGES]
    offsets = np.zeros(len(np.hstack(FITTED_PARAMETERS)))
    for step in range(step_count):
        scene, size = scenes[step % len(scenes)], SIDE + 20
        top, left = (rng.integers(side - size) for side in scene.shape)
        crop = scene[top : top + size, left : left + size]
        case = crop, str(rng.choice(BLURS)), rng.choice(NOISE_LEVELS), rng.random() < SRGB_FRACTION
        signs = rng.choice([-1.0, 1.0], len(offsets))
        higher, lower = (
            score_parameters(perturb_parameters(offsets + size * signs), *case)
            for size in (PERTURBATION, -PERTURBATION)
        )
        difference = np.clip(higher - lower, -MAX_DIFFERENCE, MAX_DIFFERENCE)
        offsets += LEARNING_RATE * (1 - step / step_count) * difference * signs
    return perturb_parameters(offsets)


def main(step_count=2000):
    parameters = fit_parameters(int(step_count))
    for name, value in parameters._asdict().items():
        print(f"{name} = {np.round(value, 4).tolist()}")
    scenes = [load_grey_image(name) for name in VALIDATION_IMAGES]
    cases = list(product(scenes, BLURS, NOISE_LEVELS, (False, True)))
    for label, table in (("in the source", FITTED_PARAMETERS), ("fitted", parameters)):
        score = np.mean([score_parameters(table, *case) for case in cases])
        print(f"Validation PSNR with the table {label}: {score:.3f} dB")


if __name__ == "__main__":
    main(*sys.argv[1:])
