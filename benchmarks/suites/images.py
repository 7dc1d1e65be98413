"""`lb.deblur` against scikit-image, and `lb.sky` against eht-imaging."""

from functools import partial

import numpy as np
from PIL import Image

import leastbias as lb
from harness.jobs import CORPUS, Job, Script, Study, Trial, create_command
from inputs import sources as source_inputs
from inputs.photographs import load_grey_image, observe_scene, quantize_image
from peers.images import run_ehtim, run_richardson_lucy
from studies import photographs, sources

PACKAGES = ["scikit-image", "ehtim", "finufft"]
PSF_PROFILE = np.exp(-(np.arange(-8, 9) ** 2) / 8)
PSF = np.outer(PSF_PROFILE, PSF_PROFILE) / PSF_PROFILE.sum() ** 2  # Gaussian, with σ = 2
NOISE = 0.01
MICROARCSECOND = np.pi / 180 / 3600e6
RING_PIXELS, RING_FLUX = 128, 0.6
MAX_RING_ERROR = 0.05  # one minus the correlation with the truth
EHTIM_ITERATION_COUNT = 75  # its default of 200 takes longer, and does not fit the ring better
PEER_SCRIPT = """import numpy as np
from PIL import Image
from peers.images import run_richardson_lucy
image, psf = (np.asarray(Image.open(path)) for path in sys.argv[1:3])
estimate = run_richardson_lucy(image, psf)
Image.fromarray(np.rint(estimate).clip(0, 255).astype("u1")).save(sys.argv[3])"""


def create_image(side, variant):
    """Return the truth, the data and the PSF."""
    if variant == "bright stars":
        case = source_inputs.create_case("stars", "exact", 1e4, sources.FIRST_SEED, side)
        return case.truth, case.counts, case.psf
    scene = load_grey_image("astronaut")
    scene = np.pad(scene, (0, max(0, side + len(PSF) - len(scene))), "symmetric")
    if variant == "few photons":
        truth, expected_counts, _ = observe_scene(20 * scene, PSF, 0, side)
        return truth, np.random.default_rng(0).poisson(expected_counts.clip(0)), PSF
    exposure = 1.6 if variant == "saturated" else 1
    truth, image, _ = observe_scene(exposure * scene, PSF, NOISE, side)
    if variant == "grey":
        return truth, image.astype(np.float32), PSF
    if variant == "8-bit colour":
        tint = np.array([1, 0.9, 0.7])
        truth, image, _ = observe_scene(scene, PSF, 0, side)
        truth = truth[..., None] * tint
        image = np.random.default_rng(0).normal(image[..., None] * tint, NOISE)
    return 255 * truth.clip(0, 1), quantize_image(image), PSF


def create_deblur_trial(side, variant, directory):
    """The error is the RMS distance from the truth, relative to that of the data."""
    truth, image, psf = create_image(side, variant)
    max_value = 255 if image.dtype == np.uint8 else None
    data_error = source_inputs.compute_rms_error(image, truth)
    return Trial(
        lambda: lb.deblur(image, psf).estimate,
        {"Richardson–Lucy": partial(run_richardson_lucy, image, psf)},
        lambda estimate: (
            source_inputs.compute_rms_error(estimate.clip(0, max_value), truth) / data_error
        ),
    )


def create_command_trial(side, variant, directory, has_peer=True):
    paths = [directory / name for name in ("blurred.png", "psf.tif", "deblurred.png")]
    image_path, psf_path, output_path = paths
    Image.fromarray(quantize_image(create_image(side, "grey")[1])).save(image_path)
    Image.fromarray(PSF.astype(np.float32)).save(psf_path)
    command = create_command("deblur", image_path, "--psf", psf_path, "-o", output_path)
    if not has_peer:
        return Trial(command)
    return Trial(command, {"scikit-image script": Script(PEER_SCRIPT, *paths)})


def create_ring_trial(pixel_count, variant, directory):
    """A ring 42 µas across and 10 µas wide, on the baselines and with the noise of M87's data."""
    path = CORPUS / "reconstruction" / "eht_m87_2017_101_lo.csv"
    u, v, noise = np.loadtxt(path, delimiter=",", usecols=(3, 4, 7)).T
    offsets = (pixel_count - 1) / 2 - np.arange(pixel_count)  # a pixel is 1 µas
    radii = np.hypot(offsets[:, None], offsets)
    truth = np.exp(-np.log(16) * ((radii - 21) / 10) ** 2) * (1 - offsets[:, None] / radii / 2)
    truth *= RING_FLUX / truth.sum()
    row_phases, column_phases = (
        np.exp(2j * np.pi * MICROARCSECOND * np.outer(baselines, offsets)) for baselines in (v, u)
    )
    errors = noise * (np.random.default_rng(0).normal(size=(len(u), 2)) @ [1, 1j])
    data = u, v, ((row_phases @ truth) * column_phases).sum(axis=1) + errors, noise
    options = {"field_of_view": pixel_count * MICROARCSECOND, "pixels": pixel_count}

    def run_peer():
        prior = {"flux": RING_FLUX, "prior_width": 60 * MICROARCSECOND}
        image = run_ehtim(*data, **options, **prior, iteration_count=EHTIM_ITERATION_COUNT)
        # The opposite sign in the transform rotates the sky by 180°, which is not an error.
        return min(image, image[::-1, ::-1], key=compute_error)

    def compute_error(image):
        return 1 - np.corrcoef(image.ravel(), truth.ravel())[0, 1]

    return Trial(lambda: lb.sky(*data, **options).estimate, {"ehtim": run_peer}, compute_error)


SIDE_HEADER = "Pixels a side"
create_slow_study = partial(Study, is_slow=True)
JOBS = [
    create_slow_study("deblur-quality", photographs.compare_quality, photographs.IMAGES),
    create_slow_study("deblur-held-out", photographs.compare_quality, photographs.HELD_OUT_IMAGES),
    create_slow_study("deblur-default-models", photographs.compare_default_models, ["camera"]),
    create_slow_study(
        "deblur-detectors", photographs.compare_detectors, photographs.DETECTOR_IMAGES
    ),
    create_slow_study("deblur-sources", sources.compare_accuracy, source_inputs.SCENE_KINDS),
    create_slow_study("deblur-m51", sources.deblur_m51, sources.M51_STARS, needs_corpus=True),
    Job("deblur", create_deblur_trial, SIDE_HEADER, [64, 256, 512], ["grey", "bright stars"], 1),
    Job(
        "deblur-integers",
        create_deblur_trial,
        SIDE_HEADER,
        [256],
        ["8-bit colour", "saturated", "few photons"],
        max_error=1,
    ),
    Job("deblur-command", create_command_trial, SIDE_HEADER, [256], reports_memory=True),
    Job(
        "deblur-large",
        partial(create_command_trial, has_peer=False),
        SIDE_HEADER,
        [512, 4096],
        reports_memory=True,
        is_slow=True,
    ),
    Job(
        "sky",
        create_ring_trial,
        SIDE_HEADER,
        [RING_PIXELS],
        max_error=MAX_RING_ERROR,
        needs_corpus=True,
    ),
]
