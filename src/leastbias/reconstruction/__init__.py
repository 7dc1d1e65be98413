"""Positive functions from noisy linear measurements: spectra, images and skies."""

from leastbias.reconstruction.api import reconstruct, spectrum
from leastbias.reconstruction.result import Reconstruction
from leastbias.reconstruction.spectrum_result import Spectrum

__all__ = ["Reconstruction", "Spectrum", "reconstruct", "spectrum"]
