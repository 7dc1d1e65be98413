"""`lb.maxent` on finite and continuous supports, its distributions, and density matrices."""

from functools import partial, reduce

import numpy as np
from scipy import integrate, optimize, sparse, special, stats
from scipy.stats.sampling import DiscreteAliasUrn, NumericalInversePolynomial

import leastbias as lb
from harness.jobs import Job, Script, Trial, create_command
from inputs.features import MAX_RESIDUAL, compute_residual
from peers import finite
from peers.moments import solve_with_jacobian, solve_without_jacobian

PACKAGES = []
GAMMA_SHAPE = 2.5
POINT_COUNTS = [100, 1_000_000]
MAX_ABS_X = 15  # the densities on the line are below round-off beyond it
# A sample mean is tested against the exact one. A correct sampler exceeds this once in 1e6 runs.
MAX_STANDARD_SCORE = 5


def create_mixture(*components):
    return lambda x: sum(stats.norm.pdf(x, *component) for component in components)


DENSITIES = {
    "skewed on [0, 1]": (stats.beta(2, 5).pdf, 0, 1),
    "bimodal on [0, 1]": (create_mixture((0.25, 0.08), (0.7, 0.1)), 0, 1),
    "bimodal on [−5, 5]": (create_mixture((-1, 0.5), (1.5, 0.6)), -5, 5),
    "bimodal on the line": (create_mixture((-1, 0.5), (1.5, 0.6)), -np.inf, np.inf),
}


def compute_max_difference(expected, actual):
    return np.abs(actual - expected).max()


def create_finite_trial(outcome_count, variant, directory):
    """The peer's time includes evaluating the features, as the library's does."""
    rng = np.random.default_rng(0)
    if variant == "a list, 3 facts":
        support = np.sort(rng.gamma(3, size=outcome_count))
        expressions = ["x", "log(x)", "x > 4"]

        def compute_features():
            return np.array([support, np.log(support), support > 4]).T

        targets = np.average(compute_features(), 0, support * rng.exponential(size=outcome_count))
    else:
        spin_count = outcome_count.bit_length() - 1
        support = {f"s{index}": (-1, 1) for index in range(spin_count)}
        expressions = [*support, *(f"s{index} * s{index + 1}" for index in range(spin_count - 1))]

        def compute_features():
            spins = 2.0 * np.indices([2] * spin_count).reshape(spin_count, -1) - 1
            return np.vstack([spins, spins[1:] * spins[:-1]]).T

        targets = rng.uniform(-0.2, 0.3, len(expressions))
    facts = [f"mean({text}) = {target}" for text, target in zip(expressions, targets, strict=True)]
    return Trial(
        lambda: lb.maxent(support, facts).probabilities.ravel(),
        {"L-BFGS-B": lambda: finite.solve_whitened_lbfgsb(compute_features(), targets)},
        partial(compute_residual, compute_features(), targets, targets),
    )


def create_nonlinear_trial(outcome_count, variant, directory):
    x = np.sort(np.random.default_rng(0).random(outcome_count))
    mean = x.mean() + 0.3 * x.std()
    unconstrained = finite.solve_whitened_lbfgsb(x[:, None], np.array([mean]))
    upper = 0.9998 * unconstrained @ unconstrained
    constraint = optimize.NonlinearConstraint(lambda p: p @ p, 0, upper)
    peer_constraints = [optimize.LinearConstraint(x, mean, mean), constraint]
    return Trial(
        lambda: lb.maxent(x, [f"mean(x) = {mean}", constraint]).probabilities,
        {"SLSQP": partial(finite.solve_slsqp, outcome_count, peer_constraints)},
        lambda p: max(abs(p @ x - mean) / x.std(), p @ p / upper - 1),
    )


def compute_moments(density, low, high, max_power):
    """Integrate by 20 Gauss points in each of 40 panels, a rule that no solver uses."""
    nodes, weights = np.polynomial.legendre.leggauss(20)
    edges, width = np.linspace(max(low, -MAX_ABS_X), min(high, MAX_ABS_X), 41, retstep=True)
    x = np.add.outer(edges[:-1], width * (nodes + 1) / 2).ravel()
    return x ** np.arange(max_power + 1)[:, None] @ (np.tile(weights, 40) * density(x)) * width / 2


def create_moments_trial(moment_count, variant, directory):
    density, low, high = DENSITIES[variant]
    moments = compute_moments(density, low, high, moment_count)
    moments /= moments[0]
    facts = [f"mean(x^{power}) = {moments[power]}" for power in range(1, moment_count + 1)]
    peers = {
        "quad in root": partial(solve_without_jacobian, moments, low, high),
        "quad in root, with Jacobian": partial(solve_with_jacobian, moments, low, high),
    }
    return Trial(
        lambda: lb.maxent(lb.Interval(low, high), facts).pdf,
        peers,
        lambda pdf: compute_max_difference(moments, compute_moments(pdf, low, high, moment_count)),
    )


def create_data_trial(row_count, variant, directory):
    x = np.random.default_rng(0).gamma(GAMMA_SHAPE, 3, row_count)

    def compute_error(pdf):
        """The maximum-likelihood gamma density has the sample's mean logarithm."""
        return abs(integrate.quad(lambda t: np.log(t) * pdf(t), 0, np.inf)[0] - np.log(x).mean())

    def fit_gamma():
        shape, _, scale = stats.gamma.fit(x, floc=0)
        return partial(stats.gamma.pdf, a=shape, scale=scale)

    return Trial(
        lambda: lb.maxent("[0,inf)", ["mean(x)", "mean(log(x))"], data=x).pdf,
        {"scipy.stats.gamma.fit": fit_gamma},
        compute_error,
    )


def create_distributions(family):
    """Return the library's distribution, and the same one from SciPy."""
    if family == "gamma":
        facts = [f"mean(x) = {GAMMA_SHAPE}", f"mean(log(x)) = {special.digamma(GAMMA_SHAPE)}"]
        return lb.maxent("[0,inf)", facts), stats.gamma(GAMMA_SHAPE)
    if family == "geometric":
        return lb.maxent("0..inf", "mean(x) = 49"), stats.nbinom(1, 0.02)
    return lb.tilt(range(1000), {"x": 0.003}), stats.boltzmann(0.003, 1000)


def create_function_trial(point_count, variant, directory):
    family, method_name = variant.split()
    distribution, reference = create_distributions(family)
    points = np.random.default_rng(0).random(point_count)
    if method_name != "ppf":
        points = reference.rvs(point_count, random_state=0)
    peer = partial(getattr(reference, method_name), points)
    return Trial(
        partial(getattr(distribution, method_name), points),
        {"scipy.stats": peer},
        partial(compute_max_difference, peer()),
    )


def create_sampling_trial(draw_count, variant, directory):
    rng = np.random.default_rng(0)
    if variant == "bivariate normal":
        support = dict.fromkeys("xy", lb.Interval())
        distribution = lb.tilt(support, {"x^2 + y^2 - x * y": 2 / 3})
        reference = stats.norm()
        sampler = stats.multivariate_normal(cov=[[1, 0.5], [0.5, 1]], seed=rng)
    else:
        distribution, reference = create_distributions(variant)
        if variant == "gamma":
            sampler = NumericalInversePolynomial(
                reference, center=2, domain=(0, 60), random_state=rng
            )
        else:
            sampler = DiscreteAliasUrn(reference.pmf(np.arange(1000)), random_state=rng)

    def compute_standard_score(draws):
        values = np.reshape(draws, (draw_count, -1))[:, 0]
        return abs(values.mean() - reference.mean()) / reference.std() * np.sqrt(draw_count)

    return Trial(
        lambda: distribution.rvs(draw_count, rng),
        {type(sampler).__name__.removesuffix("_frozen"): lambda: sampler.rvs(size=draw_count)},
        compute_standard_score,
    )


def create_region_trial(variable_count, variant, directory):
    """The probability of a ball. The error is the difference from `nquad`."""
    names, squared_radius = "xyz"[:variable_count], 0.6
    distribution = lb.tilt(dict.fromkeys(names, "[0,1]"), {" + ".join(names): 1})
    event = f"P({' + '.join(f'{name}^2' for name in names)} < {squared_radius})"
    limits = [lambda *outer: (0, np.sqrt(squared_radius - sum(x * x for x in outer)))] * len(names)

    def integrate_ball():
        integral, _ = integrate.nquad(lambda *x: np.exp(-sum(x)), limits, opts={"epsabs": 1e-9})
        return integral / (1 - np.exp(-1)) ** variable_count

    return Trial(
        partial(distribution.evaluate, event),
        {"nquad": integrate_ball},
        partial(compute_max_difference, integrate_ball()),
    )


def create_density_matrix_trial(qubit_count, variant, directory):
    pauli = {"I": np.eye(2), "X": [[0, 1], [1, 0]], "Z": [[1, 0], [0, -1]]}
    strings = [
        ("I" * offset + term).ljust(qubit_count, "I")
        for term in ("X", "Z", "ZZ", "XX")
        for offset in range(qubit_count + 1 - len(term))
    ]
    operators = sparse.csr_array([reduce(np.kron, map(pauli.get, s)).ravel() for s in strings])
    multipliers = np.random.default_rng(0).normal(0, 0.5, len(strings))
    state, _ = finite.compute_thermal_state(operators, multipliers)
    targets = operators @ state.ravel()
    return Trial(
        lambda: lb.density_matrix(strings, targets).matrix,
        {"L-BFGS-B": partial(finite.solve_density_matrix_lbfgsb, operators, targets)},
        partial(compute_max_difference, state),
    )


def create_command_trial(size, variant, directory):
    arguments = {
        "a die": ["1..6", "mean(x) = 4.5"],
        "two moments on a range": ["[0,inf)", "mean(x) = 3", "sd(x) = 1.5"],
    }[variant]
    return Trial(
        create_command("solve", "--over", *arguments), {"import numpy": Script("import numpy")}
    )


create_job = partial(Job, max_error=MAX_RESIDUAL)
FUNCTIONS = ["gamma pdf", "gamma cdf", "gamma ppf", "geometric pmf", "geometric cdf"]
FUNCTIONS += ["geometric ppf", "finite cdf"]
JOBS = [
    create_job(
        "maxent-finite",
        create_finite_trial,
        "Outcomes",
        [2**6, 2**18],
        ["a list, 3 facts", "an Ising chain"],
    ),
    create_job("maxent-nonlinear", create_nonlinear_trial, "Outcomes", [10, 100]),
    create_job("maxent-moments", create_moments_trial, "Moments", [4], list(DENSITIES)),
    create_job("maxent-many-moments", create_moments_trial, "Moments", [12], ["bimodal on [0, 1]"]),
    create_job("maxent-data", create_data_trial, "Rows", POINT_COUNTS),
    create_job("distribution-functions", create_function_trial, "Points", POINT_COUNTS, FUNCTIONS),
    Job(
        "distribution-sampling",
        create_sampling_trial,
        "Draws",
        POINT_COUNTS,
        ["gamma", "finite", "bivariate normal"],
        max_error=MAX_STANDARD_SCORE,
    ),
    create_job("distribution-region", create_region_trial, "Variables", [2, 3]),
    create_job("density-matrix", create_density_matrix_trial, "Qubits", [2, 6, 8]),
    Job(
        "solve-command",
        create_command_trial,
        "",
        [None],
        ["a die", "two moments on a range"],
        reports_memory=True,
    ),
]
