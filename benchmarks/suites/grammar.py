"""Fitting, learning, reading and validating grammars."""

import json
import time
from functools import partial

import numpy as np
import polars as pl
from scipy.special import softmax

import leastbias as lb
from harness.jobs import CORPUS, Job, Script, Study, Table, Trial, create_command
from peers.grammar import create_objective, fit_lbfgsb, learn_in_numpy_loop, read_tableaux

PACKAGES = ["polars"]
CORPUS_DIRECTORY = CORPUS / "grammar"
SIGMA = 10.0
MAX_OBJECTIVE_GAP = 1e-5  # far below any difference in log likelihood that a test could detect
GRADIENT_TOLERANCES = 10.0 ** -np.arange(2, 10)
TOKENS_PER_TABLEAU, LEARNING_TOKEN_COUNT, PLASTICITY = 30, 20_000, 0.01
CONSTRAINT_COUNT = 14
FIT_SCRIPT = """from peers.grammar import fit_lbfgsb, read_tableaux
print(fit_lbfgsb(*read_tableaux(sys.argv[1]), float("inf"), 1e-3))"""


def simulate_arrays(tableau_count, constraint_count, *, is_unbounded=False):
    """Return violations, counts and sizes of tableaux with 2 to 8 candidates.

    If `is_unbounded`, no observed candidate violates the first two constraints.
    """
    rng = np.random.default_rng(0)
    sizes = rng.integers(2, 9, tableau_count)
    is_candidate = np.arange(sizes.max()) < sizes[:, None]
    rates = rng.uniform(0.15, 0.45, constraint_count)
    violations = rng.geometric(1 - rates, (sizes.sum(), constraint_count)) - 1.0
    weights = rng.gamma(2, 0.4 * np.sqrt(CONSTRAINT_COUNT / constraint_count), constraint_count)
    if is_unbounded:
        violations[sizes.cumsum() - sizes, :2], weights[:2] = 0, 60
    logits = np.full(is_candidate.shape, -np.inf)
    logits[is_candidate] = violations @ -weights
    # Reversed, because `multinomial` gives any round-off to the last category.
    counts = rng.multinomial(TOKENS_PER_TABLEAU, softmax(logits, axis=1)[:, ::-1])[:, ::-1]
    return violations, counts[is_candidate].astype(float), sizes


def write_tableaux(path, violations, counts, sizes):
    names = [f"C{index}" for index in range(violations.shape[1])]
    frame = pl.DataFrame(violations.astype(np.int8), schema=names, orient="row").select(
        pl.format("in{}", pl.Series(np.repeat(np.arange(len(sizes)), sizes))).alias("Input"),
        pl.format("out{}", pl.int_range(pl.len())).alias("Output"),
        pl.Series("Frequency", counts.astype(int)),
        pl.all(),
    )
    if path.suffix == ".xlsx":
        frame.write_excel(path)
    else:
        frame.write_csv(path)
    return path


def create_fit_trial(tableaux, sigma):
    """The error is the objective's excess over the lower of our value and L-BFGS-B's best."""
    arrays = tableaux.violations.astype(float), tableaux.counts, tableaux.sizes
    evaluate_objective = create_objective(*arrays, sigma)
    peer_settings = [partial(fit_lbfgsb, *arrays, sigma, gtol) for gtol in GRADIENT_TOLERANCES]

    def fit_weights():
        return np.array(list(lb.grammar.fit(tableaux, sigma=sigma).weights.values()))

    minimum = min(evaluate_objective(fit())[0] for fit in (fit_weights, peer_settings[-1]))
    return Trial(
        fit_weights,
        {"L-BFGS-B": peer_settings},
        lambda weights: evaluate_objective(weights)[0] - minimum,
    )


def list_corpus_files():
    if not CORPUS.is_dir():
        return []
    expected = json.loads((CORPUS_DIRECTORY / "expected.json").read_text("utf-8"))
    return [name for name, case in expected.items() if isinstance(case, dict)]


def create_corpus_trial(size, file_name, directory):
    return create_fit_trial(lb.grammar.read(CORPUS_DIRECTORY / file_name), SIGMA)


def create_simulated_trial(shape, variant, directory):
    arrays = simulate_arrays(*shape, is_unbounded=variant == "unbounded weights")
    sigma = SIGMA if variant == "sigma 10" else np.inf
    return create_fit_trial(lb.grammar.Tableaux.from_arrays(*arrays), sigma)


def create_learning_trial(tableau_count, variant, directory):
    """The error is the excess of the negative log likelihood over the batch fit's, per token."""
    arrays = simulate_arrays(tableau_count, CONSTRAINT_COUNT)
    tableaux = lb.grammar.Tableaux.from_arrays(*arrays)
    evaluate_objective = create_objective(*arrays, np.inf)
    minimum, _ = evaluate_objective(fit_lbfgsb(*arrays, np.inf, 1e-6))
    options = {"tokens": LEARNING_TOKEN_COUNT, "plasticity": PLASTICITY, "schedule": "constant"}
    return Trial(
        lambda: np.array(list(lb.grammar.learn(tableaux, **options).weights.values())),
        {"NumPy loop": partial(learn_in_numpy_loop, *arrays, LEARNING_TOKEN_COUNT, PLASTICITY)},
        lambda weights: (evaluate_objective(weights)[0] - minimum) / tableaux.counts.sum(),
    )


def create_reading_trial(tableau_count, suffix, directory):
    arrays = simulate_arrays(tableau_count, CONSTRAINT_COUNT)
    path = write_tableaux(directory / f"tableaux{suffix}", *arrays)
    peer_name = "calamine" if suffix == ".xlsx" else "csv.reader"
    return Trial(
        lambda: lb.grammar.read(path).violations,
        {peer_name: lambda: read_tableaux(path)[0]},
        lambda violations: np.abs(violations - arrays[0]).max(),
    )


def create_command_trial(tableau_count, variant, directory):
    is_unbounded = variant == "fit, unbounded weights"
    arrays = simulate_arrays(tableau_count, CONSTRAINT_COUNT, is_unbounded=is_unbounded)
    path = write_tableaux(directory / "tableaux.csv", *arrays)
    if variant == "validate":
        return Trial(create_command("grammar", "validate", path))
    return Trial(create_command("grammar", "fit", path), {"SciPy script": Script(FIT_SCRIPT, path)})


def create_large_file_trial(shape, variant, directory):
    path = write_tableaux(directory / "tableaux.csv", *simulate_arrays(*shape))
    return Trial(create_command("grammar", "fit", path))


def fit_stress_languages(language_numbers):
    """Fit the languages of Tesar and Smolensky (2000), in which the foot structure is hidden."""
    parses = lb.grammar.read(CORPUS_DIRECTORY / "ts2000_violations.csv")
    inputs = np.repeat(parses.inputs, parses.sizes)
    rows = {(inputs[row], parses.candidates[row]): row for row in np.unique(parses.forms)}
    winners = pl.read_csv(CORPUS_DIRECTORY / "ts2000_winners.csv").rows()
    counts = {number: np.zeros(len(inputs)) for number in language_numbers}
    for number, *form in winners:
        if number in counts:
            counts[number][rows[tuple(form)]] = 1
    start = time.perf_counter()
    fits = [lb.grammar.fit(parses.replace_counts(values)) for values in counts.values()]
    seconds = time.perf_counter() - start
    learned_count = sum(bool(fit.score() > -MAX_OBJECTIVE_GAP) for fit in fits)
    start_counts = [fit.search.starts for fit in fits]
    return Table(
        ["Languages", "Learned", "Seconds", "Starts", "Most starts for one language"],
        [[len(fits), learned_count, seconds, sum(start_counts), max(start_counts)]],
    )


SHAPE_HEADER = "Tableaux × constraints"
JOBS = [
    Job(
        "grammar-corpus",
        create_corpus_trial,
        "",
        [None],
        list_corpus_files(),
        max_error=MAX_OBJECTIVE_GAP,
        reports_mean_ratio=True,
        needs_corpus=True,
    ),
    Job(
        "grammar-simulated",
        create_simulated_trial,
        SHAPE_HEADER,
        [(20, CONSTRAINT_COUNT), (10_000, 30)],
        ["sigma 10", "no prior", "unbounded weights"],
        max_error=MAX_OBJECTIVE_GAP,
    ),
    Job("grammar-learn", create_learning_trial, "Tableaux", [500], max_error=0.1),
    Job("grammar-read", create_reading_trial, "Tableaux", [20, 2000], [".csv", ".xlsx"], 0),
    Job(
        "grammar-command",
        create_command_trial,
        "Tableaux",
        [500],
        ["fit", "fit, unbounded weights", "validate"],
        reports_memory=True,
    ),
    Study("grammar-hidden-structure", fit_stress_languages, range(1, 125), needs_corpus=True),
    Job(
        "grammar-large-file",
        create_large_file_trial,
        SHAPE_HEADER,
        [(2000, 100), (200_000, 100)],
        reports_memory=True,
        is_slow=True,
    ),
]
