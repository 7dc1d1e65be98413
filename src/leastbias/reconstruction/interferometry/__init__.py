"""Images of the sky from the visibilities that an interferometer measures."""

from leastbias.reconstruction.interferometry.api import MICROARCSECOND, Sky, sky
from leastbias.reconstruction.interferometry.reader import read_visibilities

__all__ = ["MICROARCSECOND", "Sky", "read_visibilities", "sky"]
