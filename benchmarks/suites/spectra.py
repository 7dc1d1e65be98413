"""`lb.spectrum` against ana_cont, and `lb.reconstruct` against L-BFGS-B."""

from functools import partial
from itertools import product

import numpy as np
from reconstruction.models import (
    NOISE_KINDS,
    NOISE_LEVELS,
    SHAPES,
    Case,
    compute_green,
    create_case,
)
from scipy import ndimage, sparse

import leastbias as lb
from harness.jobs import CORPUS, Job, Script, Study, Table, Trial, create_command
from peers.spectra import evaluate_primal, reconstruct_lbfgsb, solve_chi2kink

PACKAGES = ["ana_cont"]
SEED_COUNT = 3
MAX_L1_ERROR = 1.0  # half of the area misplaced; `spectrum-accuracy` compares the errors closely
MAX_GRADIENT = 1e-3  # of χ²/2 − αS in a cell's logarithm, far below the noise's effect on it
PEER_SCRIPT = """import numpy as np
from peers.spectra import solve_chi2kink
solve_chi2kink(*np.loadtxt(sys.argv[1]).T, "fermion-time", 30, np.linspace(-7, 7, 351), 1e-3)"""


def create_two_peak_case(point_count, cell_count):
    points, grid = np.linspace(0, 20, point_count), np.linspace(-8, 8, cell_count)
    exact, area = compute_green("fermion-time", points, 20, SHAPES["two peaks"], (-8, 8))
    values = exact + 1e-4 * np.random.default_rng(0).normal(size=point_count)
    options = {"kernel": "fermion-time", "beta": 20.0, "grid": grid, "noise": 1e-4}
    return Case(points, values, options, SHAPES["two peaks"](grid) / area)


def load_srvo3_case():
    points, values, noise = np.loadtxt(CORPUS / "reconstruction/srvo3_g_tau.dat").T
    grid = np.loadtxt(CORPUS / "reconstruction/srvo3_alps_spectrum.dat")[:, 0]
    options = {"kernel": "fermion-time", "beta": 37.5, "grid": grid, "noise": noise}
    return Case(points, -values, options, truth=None)


# The kernel, and the number of points × the size of the grid.
SPEED_CASES = {
    "time, 50 × 101": partial(create_two_peak_case, 50, 101),
    "time, 301 × 351": partial(create_case, "Kondo", 1e-3, 0),
    "frequency, 80 × 401": partial(create_case, "gapped", 1e-4, 1),
    "time, 121 × 501": partial(create_case, "skewed", 1e-5, 2),
    "time, 1000 × 1001": partial(create_two_peak_case, 1000, 1001),
}
if CORPUS.is_dir():
    SPEED_CASES["SrVO3, 500 × 500"] = load_srvo3_case


def create_spectrum_trial(size, variant, directory, alpha="auto"):
    case = SPEED_CASES[variant]()
    return Trial(
        lambda: case.compute_spectrum(alpha=alpha).estimate,
        {"ana_cont": partial(solve_chi2kink, case.points, case.values, **case.options)},
        None if case.truth is None else case.compute_error,
    )


def create_command_trial(size, variant, directory):
    case = create_case("Kondo", 1e-3, 0)
    np.savetxt(path := directory / "green.dat", np.transpose([case.points, case.values]))
    options = ["--kernel", "fermion-time", "--beta", 30, "--noise", 1e-3, "--grid", "-7:7:351"]
    return Trial(
        create_command("spectrum", path, *options), {"ana_cont script": Script(PEER_SCRIPT, path)}
    )


def create_reconstruction_trial(cell_count, variant, directory):
    rng, noise, alpha = np.random.default_rng(0), 0.05, 3.0
    offsets = np.arange(-12, 13)
    shape = cell_count, cell_count
    response = sparse.diags(np.exp(-(offsets**2) / 18) / 7.5, offsets, shape=shape).tocsr()
    truth = 0.1 + ndimage.gaussian_filter1d(50.0 * (rng.random(cell_count) < 0.02), 4)
    data = rng.normal(response @ truth, noise)
    objective = partial(evaluate_primal, response, data, noise, alpha)
    tolerances = [1e-3, 1e-4, 1e-5]
    return Trial(
        lambda: lb.reconstruct(data, response, noise=noise, prior=1, alpha=alpha).estimate,
        {"L-BFGS-B": [partial(reconstruct_lbfgsb, objective, cell_count, t) for t in tolerances]},
        lambda estimate: np.abs(estimate * objective(estimate)[1]).max(),
    )


def compute_geometric_mean(values):
    return np.exp(np.log(values).mean(axis=0))


def score_shape(shape, noise_kind):
    """Return the mean errors of ana_cont and of each rule, and whether each window is covered."""
    errors, is_covered = [], []
    for noise, seed in product(NOISE_LEVELS, range(SEED_COUNT)):
        case = create_case(shape, noise, seed, noise_kind)
        result = case.compute_spectrum()
        estimates = [solve_chi2kink(case.points, case.values, **case.options)]
        estimates += [result.estimate, result.levels[0].estimate]
        estimates += [result.at(rule).estimate for rule in ("kink", "classic")]
        errors.append([case.compute_error(estimate) for estimate in estimates])
        for low in range(-4, 4):
            value, standard_error = result.window(low, low + 1)
            is_covered.append(abs(value - case.compute_weight(low, low + 1)) <= standard_error)
    return compute_geometric_mean(errors), is_covered


def measure_accuracy(shapes):
    rows, coverage = [], {kind: [] for kind in NOISE_KINDS}
    for shape in shapes:
        row = []
        for kind in NOISE_KINDS:
            (peer_error, *errors), is_covered = score_shape(shape, kind)
            coverage[kind] += is_covered
            if kind == "independent":
                row += [peer_error, *(errors / peer_error)]
            else:
                row.append(errors[0] / peer_error)
        rows.append(row)
    rows += [compute_geometric_mean(rows), np.max(rows, axis=0)]
    names = [*shapes, "geometric mean", "worst"]
    header = ["Shape", "ana_cont's L1", "Default", "Its first level", "`kink`", "`classic`"]
    header += [f"Default, {kind}" for kind in NOISE_KINDS[1:]]
    fractions = ", ".join(f"{np.mean(coverage[kind]):.0%} with {kind} noise" for kind in coverage)
    summary = (
        f"Of {len(coverage['independent']):,} windows of unit width between ω = −4 and 4, the "
        f"default's one-sigma bars cover the truth in {fractions}."
    )
    return Table(header, [[name, *row] for name, row in zip(names, rows, strict=True)], summary)


JOBS = [
    Study("spectrum-accuracy", measure_accuracy, list(SHAPES), is_slow=True),
    Job("spectrum", create_spectrum_trial, "", [None], list(SPEED_CASES), MAX_L1_ERROR),
    Job(
        "spectrum-kink",
        partial(create_spectrum_trial, alpha="kink"),
        "",
        [None],
        list(SPEED_CASES)[:3],
        MAX_L1_ERROR,
    ),
    Job("spectrum-command", create_command_trial, "", [None], ["time, 301 × 351"]),
    Job("reconstruct", create_reconstruction_trial, "Cells", [100, 10_000], max_error=MAX_GRADIENT),
]
