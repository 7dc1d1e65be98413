"""Deconvolution of images whose point-spread function is known."""

from leastbias.reconstruction.imaging.deblur import deblur
from leastbias.reconstruction.imaging.result import Deblurred

__all__ = ["Deblurred", "deblur"]
