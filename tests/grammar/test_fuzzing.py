"""Whatever a file holds, a reader gives a result or an InputError."""

import contextlib
import io
import os
import random
import zipfile

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from table_helpers import pad_to_large_file

import leastbias as lb
from leastbias.io.tables import read_numeric_table, read_table

PADDING = pad_to_large_file("").encode()

fuzzing = settings(max_examples=int(os.environ.get("FUZZ_EXAMPLES", 120)))

TABLEAUX = [
    "\t\t\tNoCoda\tMax\n\t\t\tNC\tMx\npat\tpat\t3\t*!\t\n\tpa\t7\t\t1\nʃa\tʃa\t2\t1\n\tʃ\t0.5\t\t1\n",
    "Input,Output,Frequency,A,Obs\npat,pat,3,2,0.3\npat,pa,7,0,0.7\nta,ta,2,1,1\nta,t,0,0,0\n",
    "Input;Output;A;B\npat;pat;2,5;0\n;pa;0;1\nTotal;;2,5;1\n",
    "input\toutput\thidden\tprobability\tA\nx\ty\t(y)\t1\t0\nx\ty\ty()\t1\t1\nx\tz\t(z)\t0\t2\n",
    'UR,SR,p,HR,A,B\n"[L L]"\n,[L1 L],1\n,,,"[(L1 L)]",1,0\n,,,"[(L1) L]",0,1\n',
    ",,,A,B,Harmony,Z\n,,,2,1,,\npat,pat,3,1,,2,0.5\n,pa,7,,1,1,0.5\n",
    "input,output,count,constraint,violations\na,b,1,A,1\na,c,2,A,0\na,c,2,B,1\n",
    "input,lexeme,candidate,obs.prob,tab.prob,A\ni,X,a,0.5,10,0\ni,X,b,0.5,10,1\n",
    "Input,Output,Freq,trial,A,H,P\ni,a,1,1,0,0,0.73\n,b,2,1,1,1,0.27\n,Total,3,,1,,\n",
    '2 constraints\n"A" 1 1 A\n"B" 1 1\n1 tableaus\n"pat" 2\n"pat" 1 0\n"pa" 0 1/2\n',
    "B,A,Freq,Output,Input\n1,0,3,pat,pat\n0,1,7,pa,pat\n",
    "Input: pat\t\tA\tB\npat\t3.0\t1\t0\t\npa\t7.0\t0\t1\t\n\n|weights| after optimization:\n",
]
PRAAT = """"ooTextFile" "OTGrammar 2" <MaximumEntropy> 0 2 constraints "A" 1 1 1 "B" 1 1 1
0 fixed rankings 1 tableau "pat" 2 "pat" 2 0 "pa" 0 1"""
COUNTS = [
    '"ooTextFile" "PairDistribution" 2 pairs "pat" "pa" 7 "pat" "pat" 3',
    "language,input,output,count\n1,pat,pa,7\n1,pat,pat,3\n",
]
BIASES = ["A\t0\t10\nB\t2\t0.5\n", "Constraint,Mu,Sigma\nA,0,10\nB,2,0.5\n"]
GRAMMARS = [
    '{"format": "leastbias grammar", "version": 1, "weights": {"A": 0.8473, "B": 0}}',
    "A (mu=0.0, sigma^2=100000.0)\t0.8473\nB (mu=0.0, sigma^2=100000.0)\t0.0\n",
]
TABLES = [
    "Survey\n\nid,sex,age\n1,f,31\n2,m,\n3,f,52%\nTotal,,83\n",
    "# tau G error\n0.0  1.5D-1  1e-3\n0.5  0.25  1e-3\n1.0  nan  1e-3\n",
    'sep=;\nx;y\n"1.234,5";2\n3;4\n',
]
CHARACTERS = '\t\t\n\n\r,,;|"" #*!-.%01[]{}:\0\ufeff\u00a0\u2028\x1c²٣ʃ'
NUMBERS = "nan inf 1e400 1e99 1e-320 99999999999999999999 1,234 null true"
WORDS = "input output hidden tableau weights Harmony Total constraint violations ``` sep=; \\ud800"
FRAGMENTS = [*CHARACTERS, *NUMBERS.split(), *WORDS.split()]


@st.composite
def draw_mutations(draw, texts):
    """One of the texts, with some characters, cells or lines replaced, dropped or doubled."""
    rng = random.Random(draw(st.integers(0, 2**32)))
    text = rng.choice(texts)
    for _ in range(rng.randint(1, 6)):
        separator = rng.choice(["", "", "\n", "\t", ",", " "])
        parts = text.split(separator) if separator else list(text) or [""]
        index, replacement = rng.randrange(len(parts)), rng.choice([*FRAGMENTS, *parts[:9]])
        parts[index : index + rng.choice([0, 1, 1, 1, 3, 99])] = [replacement] * rng.choice(
            [0, 1, 1, 3]
        )
        text = separator.join(parts)
    return text.encode(rng.choice(["utf-8"] * 6 + ["utf-16", "cp1252"]), "replace")


@pytest.fixture(scope="module")
def write_bytes(tmp_path_factory):
    directory = tmp_path_factory.mktemp("fuzzing")

    def write(data, name="file"):
        (directory / name).write_bytes(data)
        return directory / name

    return write


@pytest.fixture(scope="module")
def tableaux(write_bytes):
    return lb.grammar.read(
        write_bytes(PRAAT.encode(), "pat"), counts=write_bytes(COUNTS[0].encode())
    )


def suppress_input_errors():
    return contextlib.suppress(lb.InputError)


def check_tableaux(tableaux):
    assert tableaux.violations.shape == (tableaux.sizes.sum(), len(tableaux.constraints))
    assert len(tableaux.candidates) == len(tableaux.counts) and len(tableaux.inputs) > 0
    assert np.isfinite(tableaux.violations).all() and tableaux.counts.min() >= 0
    grammar = lb.grammar.Grammar.from_weights(dict.fromkeys(tableaux.constraints, 1))
    assert grammar.predict(tableaux).sum() == pytest.approx(len(tableaux))
    assert grammar.tableau(tableaux).render("latex").encode()


@settings(max_examples=4 * fuzzing.max_examples)
@given(data=draw_mutations([*TABLEAUX, PRAAT]), is_large=st.booleans())
def test_mutated_tableaux(write_bytes, data, is_large):
    with suppress_input_errors():
        check_tableaux(lb.grammar.read(write_bytes(data + PADDING if is_large else data)))


@fuzzing
@given(data=draw_mutations(COUNTS))
def test_mutated_counts(write_bytes, tableaux, data):
    with suppress_input_errors():
        check_tableaux(lb.grammar.read(tableaux.sources[0], counts=write_bytes(data)))


@fuzzing
@given(data=draw_mutations(BIASES), convention=st.sampled_from([None, "maxent.ot", "grammar-tool"]))
def test_mutated_bias_files(write_bytes, tableaux, data, convention):
    with suppress_input_errors():
        assert (
            lb.grammar.fit(tableaux, bias=write_bytes(data), convention=convention).log_likelihood
            < 0
        )


@fuzzing
@given(data=draw_mutations(GRAMMARS))
def test_mutated_saved_grammars(write_bytes, tableaux, data):
    with suppress_input_errors():
        grammar = lb.grammar.load(write_bytes(data))
        grammar.save(write_bytes(b"", "copy.json"))
        assert grammar.predict(tableaux).sum() == pytest.approx(1)


@settings(max_examples=2 * fuzzing.max_examples)
@given(data=draw_mutations(TABLES + TABLEAUX[:3]), is_large=st.booleans())
def test_mutated_tables(write_bytes, data, is_large):
    for read in (read_table, read_numeric_table):
        with suppress_input_errors():
            table = read(write_bytes(data), min_polars_bytes=0 if is_large else 10**9)
            assert table.to_polars().shape == (len(table), len(table.columns))
            for index in range(len(table.columns)):
                assert len(table.get_texts(index)) == len(table.get_levels(index)[1])
                with suppress_input_errors():
                    assert not np.isinf(table.get_numeric(index, allow_missing=True)).any()


@fuzzing
@given(seed=st.integers(0, 2**32), kind=st.sampled_from(["archive", "part", "parquet"]))
def test_mutated_binary_files(write_bytes, tableaux, seed, kind):
    rng, buffer = random.Random(seed), io.BytesIO()

    def corrupt_byte(data):
        index = rng.randrange(len(data))
        return data[:index] + rng.choice([rng.randbytes(1), b"9", b""]) + data[index + 1 :]

    tableaux.write(book := write_bytes(b"", "book.xlsx"))
    if kind == "parquet":
        pl.read_csv(TABLEAUX[1].encode()).write_parquet(buffer)
    with zipfile.ZipFile(book) as original, zipfile.ZipFile(parts := io.BytesIO(), "w") as copy:
        for name in original.namelist():
            copy.writestr(
                name, corrupt_byte(original.read(name)) if "sheet1" in name else original.read(name)
            )
    data = (
        parts.getvalue() if kind == "part" else corrupt_byte(buffer.getvalue() or book.read_bytes())
    )
    with suppress_input_errors():
        check_tableaux(lb.grammar.read(write_bytes(data)))
