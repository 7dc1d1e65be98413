"""Peers for deconvolution and interferometry."""

import contextlib
import io
from importlib.util import find_spec

import numpy as np
from scipy import fft

TIMED_ITERATION_COUNT = 100
MIN_PREDICTION = 1e-7  # avoids a division by zero, at the round-off of float32


def run_richardson_lucy(image, psf):
    """Run scikit-image's implementation on each plane in float32, its faster precision."""
    from skimage.restoration import richardson_lucy

    planes = np.atleast_3d(image).transpose(2, 0, 1).astype(np.float32)
    estimates = [
        richardson_lucy(plane, psf.astype(np.float32), TIMED_ITERATION_COUNT, clip=False)
        for plane in planes
    ]
    return np.dstack(estimates).reshape(image.shape)


def iterate_richardson_lucy(padded, psf):
    """Yield the iterates, which scikit-image does not expose, updated in place on a periodic grid.

    That spares the peer the dark border that scikit-image's own zero padding sends inward.
    """
    kernel = np.zeros_like(padded)
    kernel[: psf.shape[0], : psf.shape[1]] = psf.clip(0) / psf.clip(0).sum()
    transfer = fft.rfft2(np.roll(kernel, [-(size // 2) for size in psf.shape], (0, 1)))
    estimate = np.full_like(padded, padded.mean())
    while True:
        predicted = fft.irfft2(fft.rfft2(estimate) * transfer, padded.shape)
        ratio = padded / np.maximum(predicted, MIN_PREDICTION)
        estimate *= np.maximum(fft.irfft2(fft.rfft2(ratio) * transfer.conj(), padded.shape), 0)
        yield estimate


def run_ehtim(u, v, values, noise, *, field_of_view, pixels, flux, prior_width, iteration_count):
    """Return eht-imaging's image, with its default weights and a Gaussian prior."""
    with contextlib.redirect_stdout(io.StringIO()):
        import ehtim
        from ehtim.const_def import DTARR, DTPOL_STOKES

        table = np.zeros(len(u), DTPOL_STOKES)
        table["u"], table["v"], table["t1"], table["t2"] = u, v, "A", "B"
        table["time"] = np.arange(len(u)) / 400
        table["vis"] = values
        for name in ("sigma", "qsigma", "usigma", "vsigma"):
            table[name] = noise
        stations = np.zeros(2, DTARR)
        stations["site"], stations["x"] = ["A", "B"], [1, 2]
        observation = ehtim.obsdata.Obsdata(12.5, 12.4, 227e9, 2e9, table, stations)
        empty_image = ehtim.image.make_square(observation, pixels, field_of_view)
        prior = empty_image.add_gauss(flux, (prior_width, prior_width, 0, 0, 0))
        transform = "nfft" if find_spec("pynfft") else "fast"  # pynfft has no wheel
        terms = {"vis": 100}, {"simple": 1}
        imager = ehtim.imager.Imager(
            observation, prior, prior, flux, *terms, ttype=transform, maxit=iteration_count
        )
        return imager.make_image_I(show_updates=False).imarr()
