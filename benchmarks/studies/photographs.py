"""The quality of `lb.deblur` on photographs, and what each of its parts contributes."""

import io
from itertools import islice, product
from unittest.mock import patch

import numpy as np
from PIL import Image
from scipy import fft
from skimage import restoration

import leastbias as lb
from harness.jobs import Table
from inputs.photographs import (
    BLURS,
    NOISE_LEVELS,
    compute_psnr,
    load_grey_image,
    observe_scene,
    quantize_image,
)
from peers.images import iterate_richardson_lucy

IMAGES = ("camera", "astronaut", "hubble_deep_field", "cell")
# The other images that scikit-image ships and that had no part in fitting any constant.
HELD_OUT_IMAGES = ("grass", "shepp_logan_phantom", "logo", "microaneurysms", "colorwheel")
MAX_RICHARDSON_LUCY_ITERATIONS = 400
PSNR_DROP = 0.02  # Richardson–Lucy has passed its best iterate once it is this many dB below it

DETECTOR_IMAGES = ("camera", "astronaut", "coffee", "coins", "text", "gravel", "rocket")
DETECTOR_IMAGES += ("hubble_deep_field",)
DETECTOR_BLURS, DETECTOR_SIDE = ("gaussian:1.5", "disk:3"), 160
CONDITIONS = ("plain", "sRGB", "JPEG", "saturated", "counts", "undithered")
# Each detector: the condition that it is for, its function, and a replacement that finds nothing.
DETECTORS = {
    "sRGB": ("sRGB", "srgb.detect_srgb", lambda *_: False),
    "JPEG steps": ("JPEG", "jpeg.detect_jpeg_noise", lambda _: 0.0),
    "saturation": ("saturated", "saturation._is_clipping_level", lambda *_: False),
    "counts": ("counts", "measurement.is_count_image", lambda _: False),
    "banding": ("undithered", "measurement.remove_banding", lambda plane: plane),
}


def compute_best_peer_psnr(truth, image, psf):
    """Return the best score of either filter, over paddings and settings, judged by the truth."""
    margin, scores = 2 * max(psf.shape), []
    widths = [(margin, fft.next_fast_len(n + 2 * margin, True) - n - margin) for n in image.shape]
    interior = tuple(slice(margin, margin + n) for n in image.shape)
    for mode in ("symmetric", "edge"):
        padded = np.pad(image, widths, mode).astype(np.float32)
        for balance in np.logspace(-4.5, 2.5, 29):
            scores.append(compute_psnr(restoration.wiener(padded, psf, balance)[interior], truth))
        best_score = -np.inf
        iterates = iterate_richardson_lucy(padded.clip(0), psf)
        for estimate in islice(iterates, MAX_RICHARDSON_LUCY_ITERATIONS):
            score = compute_psnr(estimate[interior].clip(0, 1), truth)
            best_score = max(best_score, score)
            if score < best_score - PSNR_DROP:
                break
        scores.append(best_score)
    return max(scores)


def compare_quality(names):
    settings = list(product(BLURS, NOISE_LEVELS))
    leads, gains = np.empty((2, len(names), len(settings)))
    for index in np.ndindex(leads.shape):
        truth, image, psf = observe_scene(load_grey_image(names[index[0]]), *settings[index[1]])
        psnr = compute_psnr(lb.deblur(image, psf).estimate, truth)
        leads[index] = psnr - compute_best_peer_psnr(truth, image, psf)
        gains[index] = psnr - compute_psnr(image, truth)
    header = [f"{blur.partition(':')[0]} {noise:.1%}" for blur, noise in settings]
    rows = [
        [name, *np.r_[row, row.mean()].round(1)] for name, row in zip(names, leads, strict=True)
    ]
    summary = (
        f"The mean lead is {leads.mean():.2f} dB, and the smallest {leads.min():.2f} dB. "
        f"The smallest gain over the input is {gains.min():.1f} dB."
    )
    return Table(["Image", *header, "Mean"], rows, summary)


def compare_default_models(names):
    rows = []
    for name in names:
        truth, image, psf = observe_scene(load_grey_image(name), "disk:3", 0.01)
        result = lb.deblur(image, psf)
        estimates = {
            "blurred": image,
            "flat default model, classic α": result.at("classic", None).estimate,
            "Wiener default model": result.levels[0].estimate,
            "the denoised default model alone": result.levels[1].background,
            "denoised default model": result.estimate,
        }
        for label, estimate in estimates.items():
            rows.append([name, label, f"{compute_psnr(estimate, truth):.3f}"])
    return Table(["Image", "Estimate", "PSNR, dB"], rows)


def create_detector_input(name, blur, condition):
    """Return the truth, an 8-bit image, its PSF, and the value that stands for 1."""
    scene = load_grey_image(name) * (2 if condition == "saturated" else 1)
    noise = 0 if condition in ("counts", "undithered") else 0.005
    truth, image, psf = observe_scene(
        scene, blur, noise, DETECTOR_SIDE, is_srgb=condition == "sRGB"
    )
    if condition == "counts":
        return truth, np.random.default_rng(0).poisson(30 * image.clip(0)), psf, 30
    image = quantize_image(image)
    if condition == "JPEG":
        Image.fromarray(image).save(file := io.BytesIO(), "JPEG", quality=75)
        image = np.asarray(Image.open(file))
    return truth.clip(0, 1), image, psf, 255


def score_input(truth, image, psf, scale):
    """Return the PSNR of the estimate, or that of the input if it is rejected."""
    try:
        return compute_psnr(lb.deblur(image, psf).estimate / scale, truth)
    except lb.InputError:
        return compute_psnr(image / scale, truth)


def compare_detectors(names):
    """Measure what each detector gains where its property is present, and costs elsewhere."""
    settings = list(product(names, DETECTOR_BLURS, CONDITIONS))
    inputs = [create_detector_input(*setting) for setting in settings]
    scores = np.array([score_input(*arguments) for arguments in inputs])
    rows = []
    for name, (condition, function, replacement) in DETECTORS.items():
        with patch(f"leastbias.reconstruction.imaging.estimation.{function}", replacement):
            gains = scores - [score_input(*arguments) for arguments in inputs]
        is_present = np.array([setting[-1] == condition for setting in settings])
        cells = gains[is_present].mean(), gains[is_present].max(), gains[is_present].min()
        rows.append([name, *np.round([*cells, gains[~is_present].min()], 2)])
    gains = scores - [compute_psnr(image / scale, truth) for truth, image, _, scale in inputs]
    summary = (
        f"Over {len(inputs)} images, the smallest gain over the input is {gains.min():.2f} dB."
    )
    return Table(["Detector", "Mean", "Best", "Worst", "Worst elsewhere"], rows, summary)
