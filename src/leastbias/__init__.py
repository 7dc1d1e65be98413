"""Maximum-entropy inference: state what you measured, get the distribution that assumes no more."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from leastbias import fork as _fork  # noqa: F401  (its hook must be registered before any fork)
from leastbias.errors import Infeasible, InputError, LeastBiasError, NoMaximum, NotConverged

if TYPE_CHECKING:
    from leastbias import grammar
    from leastbias.arrays import solve
    from leastbias.distribution import Interval, maxent, tilt
    from leastbias.io.files import InputFile
    from leastbias.io.images import read_image, write_image
    from leastbias.notes import Note
    from leastbias.quantum import density_matrix
    from leastbias.reconstruction import reconstruct, spectrum
    from leastbias.reconstruction.column_files import read_measurements
    from leastbias.reconstruction.imaging import deblur
    from leastbias.reconstruction.imaging.files import deblur_file
    from leastbias.reconstruction.interferometry import sky
    from leastbias.solution import Solution
    from leastbias.weighting import reweight

__all__ = [
    "Infeasible",
    "InputError",
    "InputFile",
    "Interval",
    "LeastBiasError",
    "NoMaximum",
    "NotConverged",
    "Note",
    "Solution",
    "deblur",
    "deblur_file",
    "density_matrix",
    "grammar",
    "maxent",
    "read_image",
    "read_measurements",
    "reconstruct",
    "reweight",
    "sky",
    "solve",
    "spectrum",
    "tilt",
    "write_image",
]

# Packages load on first use, so that a small problem does not pay for the others' imports.
_DEFINING_MODULES = {
    "solve": "arrays",
    "Solution": "solution",
    "maxent": "distribution",
    "tilt": "distribution",
    "Interval": "distribution",
    "density_matrix": "quantum",
    "reweight": "weighting",
    "reconstruct": "reconstruction",
    "spectrum": "reconstruction",
    "read_measurements": "reconstruction.column_files",
    "deblur": "reconstruction.imaging",
    "deblur_file": "reconstruction.imaging.files",
    "InputFile": "io.files",
    "Note": "notes",
    "read_image": "io.images",
    "write_image": "io.images",
    "sky": "reconstruction.interferometry",
}


def __getattr__(name: str) -> Any:
    if name == "grammar":
        return import_module("leastbias.grammar")
    if name not in _DEFINING_MODULES:
        raise AttributeError(f"module 'leastbias' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"leastbias.{_DEFINING_MODULES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
