"""Images in the reconstruction view. A numeric α is fitted against a flat default model."""

import base64
import io
import math
import re
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from leastbias.errors import InputError
from leastbias.io.images import TOP_DOWN, ImageFile, read_image, reorient_pixels, write_image
from leastbias.panel.request import (
    JsonObject,
    RequestContext,
    cache_with_notes,
    drop_unset,
    parse_number_field,
)
from leastbias.panel.snippets import Snippets, create_snippets, format_call, format_flags
from leastbias.panel.state import ReconstructionState
from leastbias.panel.uploads import FileHandle, get_stem
from leastbias.plots.images import Greyscale
from leastbias.reconstruction.default_model import Level
from leastbias.reconstruction.imaging import Deblurred
from leastbias.reconstruction.imaging.files import deblur_file

_THUMBNAIL_SIDE = 900  # pixels; the page displays no image larger
# The classic rule takes many times as long as "auto", so beyond this it runs only on request.
_MAX_EAGER_CLASSIC_PIXELS = 200**2
# The slider extends by these factors beyond the rules' choices. It stops sooner at the small end,
# where α only amplifies noise and each fit is much slower.
_ALPHA_FACTOR_ABOVE_RULES = 100
_ALPHA_FACTOR_BELOW_RULES = 5
_ALPHA_FACTOR_BELOW_AUTO = 100
_OUTPUT_SUFFIXES = {"FITS": "fits", "TIFF": "tif", "PNG": "png", "JPEG": "png"}

_read_cached_image = cache_with_notes(read_image)


def read_input(state: ReconstructionState, context: RequestContext) -> ImageFile:
    return _read_cached_image(context.uploads.get_path(state["file"]))


def compute_result(state: ReconstructionState, context: RequestContext) -> Deblurred:
    path, psf, noise = _parse_inputs(state, context)
    results, alpha = _get_results_by_rule(path, psf, noise), state.get("alpha", "auto")
    if isinstance(alpha, str) and alpha in results:
        return results[alpha]
    image = read_input(state, context)
    result = deblur_file(image, psf, noise=noise, alpha=alpha, progress=context.progress)
    if isinstance(alpha, str):
        results[alpha] = result
    return result


def describe_result(
    result: Deblurred, level: Level, state: ReconstructionState, context: RequestContext
) -> JsonObject:
    if result.points <= _MAX_EAGER_CLASSIC_PIXELS:
        compute_result(state | {"alpha": "classic"}, context)
    results = _get_results_by_rule(*_parse_inputs(state, context))
    alphas = {rule: rule_result.alpha for rule, rule_result in results.items()}
    if not all(map(math.isfinite, alphas.values())):
        name = state["file"]["name"]
        raise InputError(f"{name} has no signal above its noise.", location=name)
    max_alpha = max(alphas.values()) * _ALPHA_FACTOR_ABOVE_RULES
    min_alpha = min(
        min(alphas.values()) / _ALPHA_FACTOR_BELOW_RULES, alphas["auto"] / _ALPHA_FACTOR_BELOW_AUTO
    )
    image = read_input(state, context)
    return {
        "alpha": level.alpha,
        "alphaByRule": {"classic": None} | alphas,
        "alphaRange": [max_alpha, min_alpha],
        "dataCount": result.points,
        "inputDescription": result.build_report()[0],
        "images": {
            "data": _encode_thumbnail(_mask_pixels(image), image),
            "estimate": _encode_thumbnail(level.estimate, image),
            "defaultModel": _encode_thumbnail(level.background, image),
        },
        "snippets": _create_snippets(state, image),
    }


def plot_result(state: ReconstructionState, context: RequestContext, path: Path) -> None:
    is_fits = read_input(state, context).format == "FITS"
    compute_result(state, context).plot(path, upward=is_fits)


def export_estimate(state: ReconstructionState, context: RequestContext) -> FileHandle:
    image, estimate = read_input(state, context), compute_result(state, context).estimate
    name = _format_output_name(state, image)
    return context.uploads.add_output(name, lambda path: write_image(path, estimate, image))


@lru_cache(1)
def _get_results_by_rule(
    path: Path, psf: Path | str, noise: float | str | None
) -> dict[str, Deblurred]:
    """Return the cache for these inputs. The slider's markers need its results at every move."""
    return {}


def _parse_inputs(
    state: ReconstructionState, context: RequestContext
) -> tuple[Path, Path | str, float | str | None]:
    psf = context.get_optional_path(state.get("psf")) or _parse_named_psf(state)
    return context.uploads.get_path(state["file"]), psf, _parse_noise(state)


def _parse_named_psf(state: ReconstructionState) -> str:
    """Accept only a named PSF, since the library would take any other text as a path."""
    text = state.get("blur", "").strip()
    if not re.fullmatch(r"(?i)(gaussian|disk|motion):[-+\d., e]+", text):
        raise InputError(
            "Enter the PSF as gaussian:SIGMA, disk:RADIUS or motion:LENGTH,DEGREES, or open a "
            "PSF file.",
            parameter="psf",
        )
    return text


def _parse_noise(state: ReconstructionState) -> float | str | None:
    text = state.get("noise", "")
    return "poisson" if text.strip().lower() == "poisson" else parse_number_field(text, "The noise")


def _mask_pixels(image: ImageFile) -> NDArray[Any]:
    return image.pixels if image.mask is None else np.where(image.mask, np.nan, image.pixels)


@lru_cache(1)
def _create_display_scale(image: ImageFile) -> Greyscale:
    return Greyscale(_mask_pixels(image))


def _encode_thumbnail(pixels: NDArray[Any], image: ImageFile) -> str:
    """Return the data URL of a PNG, in display orientation and on the scale of `image`."""
    brightness = np.nan_to_num(_create_display_scale(image)(pixels))
    codes = (255 * brightness).round().astype(np.uint8)
    thumbnail = Image.fromarray(reorient_pixels(codes, image.orientation, TOP_DOWN))
    thumbnail.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
    thumbnail.save(buffer := io.BytesIO(), "PNG", compress_level=1)
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def _format_output_name(state: ReconstructionState, image: ImageFile) -> str:
    return f"{get_stem(state['file'])}-sharp.{_OUTPUT_SUFFIXES[image.format]}"


def _create_snippets(state: ReconstructionState, image: ImageFile) -> Snippets:
    name, output_name = state["file"]["name"], _format_output_name(state, image)
    psf_file = state.get("psf")
    psf = psf_file["name"] if psf_file else _parse_named_psf(state)
    options = drop_unset(noise=_parse_noise(state))
    if state.get("alpha", "auto") != "auto":
        options["alpha"] = state["alpha"]
    call = format_call("lb.deblur_file", repr(name), repr(psf), **options)
    return create_snippets(
        ["deblur", name, "--psf", psf, *format_flags(options), "-o", output_name],
        [f"result = {call}", "print(result)"],
    )
