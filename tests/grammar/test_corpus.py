import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import leastbias as lb

FILES = (
    "bcms_lcc.txt",
    "chukchi_stress.txt",
    "english_past_solver.xlsx",
    "finnish_compounds.csv",
    "finnish_genitive.txt",
    "hgr_plain.txt",
    "hungarian_wug.txt",
    "ilokano_hiatus.txt",
    "japanese_rendaku.txt",
    "korean_tensification.txt",
    "maxentot_sample.csv",
    "otsoft_tiny.txt",
    "phoment_sample.txt",
    "russian_preps.txt",
    "shona.csv",
    "uyghur_raising.txt",
    "white2017.txt",
    "white2017_test.txt",
    "yiddish_voicing.txt",
)


@pytest.fixture(scope="module")
def directory(corpus):
    return corpus / "grammar"


@pytest.fixture(scope="module")
def answers(directory):
    return json.loads((directory / "expected.json").read_text("utf-8"))


@pytest.fixture(scope="module", params=FILES)
def case(request, directory, answers):
    return lb.grammar.read(directory / request.param), answers[request.param]


def test_every_file_with_known_answers_is_tested(answers):
    assert set(FILES) == {name for name, entry in answers.items() if isinstance(entry, dict)}


def test_the_known_likelihoods_and_weights_are_reached(case):
    tableaux, expected = case
    assert len(tableaux) == expected["tableaux"]
    assert tableaux.violations.shape == (expected["candidates"], expected["constraints"])
    unregularized, regularized = lb.grammar.fit(tableaux), lb.grammar.fit(tableaux, sigma=10)
    assert unregularized.log_likelihood == pytest.approx(
        expected["no_prior"]["log_likelihood"], abs=1e-5
    )
    assert unregularized.score() == pytest.approx(unregularized.log_likelihood, abs=2e-6)
    assert bool(unregularized.unbounded) != expected["no_prior"]["finite_maximum"]
    assert unregularized.parameters == expected["no_prior"]["rank"]
    assert regularized.log_likelihood == pytest.approx(
        expected["sigma_10"]["log_likelihood"], abs=1e-5
    )
    assert regularized.weights == pytest.approx(expected["sigma_10"]["weights"], abs=1e-4)


@pytest.mark.parametrize("sigma", [None, 10])
def test_no_order_of_tableaux_candidates_or_constraints_matters(case, sigma):
    tableaux, rng = case[0], np.random.default_rng(0)
    positions, columns = rng.permutation(len(tableaux)), rng.permutation(len(tableaux.constraints))
    rows = np.lexsort([rng.random(len(tableaux.counts)), positions[tableaux.groups.labels]])
    shuffled = lb.grammar.Tableaux.from_arrays(
        tableaux.violations[np.ix_(rows, columns)],
        tableaux.counts[rows],
        tableaux.sizes[np.argsort(positions)],
        constraints=[tableaux.constraints[index] for index in columns],
    )
    original, other = (lb.grammar.fit(data, sigma=sigma) for data in (tableaux, shuffled))
    assert other.weights == pytest.approx(original.weights, abs=1e-4)
    assert set(other.unbounded) == set(original.unbounded)
    assert set(other.unidentified) == set(original.unidentified)


def test_the_log_likelihood_scales_with_the_counts(case):
    tableaux = case[0]
    larger = lb.grammar.fit(tableaux.replace_counts(tableaux.counts * 1e4)).log_likelihood
    assert larger == pytest.approx(1e4 * lb.grammar.fit(tableaux).log_likelihood, 1e-13, 1e-4)


@pytest.mark.parametrize("suffix", [".txt", ".csv"])
def test_what_is_written_reads_back_the_same(case, suffix, tmp_path):
    tableaux = case[0]
    tableaux.write(path := tmp_path / f"copy{suffix}")
    copy = lb.grammar.read(path)
    for field in ("violations", "counts", "sizes", "inputs", "candidates", "constraints"):
        assert np.array_equal(getattr(copy, field), getattr(tableaux, field))


@pytest.mark.parametrize("name", [".OTGrammar", ".PairDistribution", "_tool_output.txt"])
def test_the_russian_data_are_the_same_in_every_format(directory, name):
    otsoft = lb.grammar.fit(lb.grammar.read(directory / "russian_preps.txt"))
    other = lb.grammar.fit(lb.grammar.read(directory / f"russian_preps{name}"))
    assert other.weights == pytest.approx(otsoft.weights, abs=1e-6)


def test_the_grammar_tools_weights_are_reproduced_under_its_convention(directory, write_file):
    output = directory / "russian_preps_tool_output.txt"
    tableaux, tool_grammar = lb.grammar.read(output), lb.grammar.load(output)
    bias = write_file("".join(f"{name}→0→100000\n" for name in tableaux.constraints))
    result = lb.grammar.fit(tableaux, bias=bias, convention="grammar-tool")
    assert result.weights == pytest.approx(tool_grammar.weights, abs=0.005)
    assert tool_grammar.score(tableaux) == pytest.approx(-13.816361, abs=1e-6)


def test_priors_by_constraint_give_the_known_weights(directory, answers):
    expected = answers["white2017.txt"]["other_prior"]
    tableaux = lb.grammar.read(directory / "white2017.txt")
    result = lb.grammar.fit(tableaux, mu=expected["mu"], sigma=expected["sigma"])
    assert result.weights == pytest.approx(expected["weights"], abs=1e-5)

    tableaux = lb.grammar.read(directory / "uyghur_raising.txt")
    result = lb.grammar.fit(
        tableaux, bias=directory / "uyghur_raising_bias.txt", convention="maxent.ot"
    )
    expected = answers["uyghur_raising.txt"]["other_prior"]
    assert result.weights == pytest.approx(expected["weights"], abs=2e-3)


def test_bias_files_are_matched_by_short_name_or_settle_their_convention(directory):
    tableaux = lb.grammar.read(directory / "yiddish_voicing.txt")
    bias = directory / "yiddish_voicing_bias.txt"
    result = lb.grammar.fit(tableaux, bias=bias, convention="grammar-tool")
    assert result.regularization.mu[tableaux.constraint_lookup.get_index("Ident(voi)/LexCat")] == 5

    tableaux = lb.grammar.read(directory / "maxentot_sample.csv")
    result = lb.grammar.fit(tableaux, bias=directory / "maxentot_sample_bias.csv")
    assert_allclose(result.vector, lb.grammar.fit(tableaux, sigma=10).vector)


def test_the_online_learner_approaches_the_batch_fit(directory):
    tableaux = lb.grammar.read(directory / "finnish_genitive.txt")
    batch = lb.grammar.fit(tableaux, sigma=0.5).vector

    def compute_distance(tokens):
        result = lb.grammar.learn(tableaux, tokens=tokens, sigma=0.5, plasticity=0.03)
        return np.abs(list(result.average_weights.values()) - batch).max()

    assert compute_distance(400_000) < min(0.1, compute_distance(4000) / 5)


def test_hidden_structure_files_are_learnt(directory):
    for name in ("hgr_hidden.txt", "ts2000_lang1.csv"):
        assert lb.grammar.fit(lb.grammar.read(directory / name)).score() > -1e-5
    nested = lb.grammar.read(directory / "ts2000_lang1.csv")
    flat = lb.grammar.read(
        directory / "ts2000_violations.csv", counts=directory / "ts2000_winners.csv", language=1
    )
    assert (len(nested), len(set(nested.forms)), len(nested.counts)) == (62, 3824, 15344)
    assert np.array_equal(nested.violations, flat.violations)
    assert np.array_equal(nested.counts, flat.counts)


def test_all_the_stress_languages_of_tesar_and_smolensky_are_learnt(directory):
    parses = lb.grammar.read(directory / "ts2000_violations.csv")
    form_rows = np.unique(parses.forms)
    rows = {(parses.inputs[parses.groups.labels[r]], parses.candidates[r]): r for r in form_rows}
    counts = np.zeros((124, len(parses.counts)))
    for line in (directory / "ts2000_winners.csv").read_text().splitlines()[1:]:
        language, *form = line.split(",")
        counts[int(language) - 1, rows[tuple(form)]] = 1
    for language in map(parses.replace_counts, counts):
        assert (
            language.sum_by_form(lb.grammar.fit(language).predict())[language.counts > 0].min()
            > 0.99
        )
