import numpy as np
import pytest
from numpy.testing import assert_allclose

import leastbias as lb
from leastbias.grammar import Grammar, Tableaux, fit, load
from leastbias.notes import Note


def test_a_saved_grammar_predicts_the_same_on_reordered_columns(devoicing, tmp_path):
    result = fit(devoicing, sigma={"Max": 3})
    result.save(tmp_path / "g.json")
    reordered = Tableaux.from_arrays(
        devoicing.violations[:, ::-1],
        devoicing.counts,
        devoicing.sizes,
        constraints=devoicing.constraints[::-1],
    )
    assert_allclose(load(tmp_path / "g.json").predict(reordered), result.predict())


def test_a_weight_with_no_column_is_noted_and_a_column_with_no_weight_is_an_error():
    tableaux = Tableaux.from_arrays([[0], [1]], [1, 1], [2])
    with pytest.warns(Note, match="Dep"):
        probabilities = Grammar.from_weights({"C1": np.log(3), "Dep": 5}).predict(tableaux)
    assert_allclose(probabilities, [0.75, 0.25])
    with pytest.raises(lb.InputError):
        Grammar.from_weights({"Dep": 5}).predict(tableaux)


def test_version_1_of_a_saved_grammar_opens(request):
    grammar = load(request.path.with_name("grammar_version_1.json"))
    assert grammar.weights["Ident(voice)"] == pytest.approx(2.7020888786)


@pytest.mark.parametrize(
    "text",
    [
        '{"weights": {"A": 1}, "version": 2}',
        '{"weights": {"A": "heavy"}}',
        '{"weights": {"A": NaN}}',
        '{"weights": {"A": 1, "A": 2}}',
        '{"weights": {"\\ud800": 1}}',
        "A (mu=0.0, sigma^2=1.0)→1\nA (mu=0.0, sigma^2=1.0)→2\n",
        "[1]",
        "{",
    ],
)
def test_an_invalid_saved_grammar_is_an_error(write_file, text):
    with pytest.raises(lb.InputError) as raised:
        load(path := write_file(text))
    assert raised.value.location == str(path)


def test_simulated_counts_are_seeded_and_recover_the_weights(devoicing):
    result = fit(devoicing)
    assert np.array_equal(result.simulate().groups.counts, devoicing.groups.counts)
    assert np.array_equal(result.simulate(seed=4).counts, result.simulate(seed=4).counts)
    assert_allclose(fit(result.simulate(tokens=10**8)).vector, result.vector, atol=2e-3)
