from pathlib import Path

import numpy as np
import pytest

import leastbias as lb


@pytest.fixture(scope="session")
def examples():
    return Path(__file__).resolve().parents[2] / "examples"


@pytest.fixture(scope="session")
def devoicing(examples):
    return lb.grammar.read(examples / "final_devoicing.txt")


@pytest.fixture
def write_file(tmp_path):
    """Write text, in which → stands for a tab, and return its path."""

    def write(text, name="tableaux.txt", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.replace("→", "\t").encode(encoding))
        return tmp_path / name

    return write


@pytest.fixture(scope="session")
def simulate_tableaux():
    """Create tableaux of three candidates, with counts drawn under the true `weights`."""

    def simulate(weights, tableau_count=30, tokens=20, seed=0):
        rng = np.random.default_rng(seed)
        violations = rng.integers(0, 3, (tableau_count, 3, len(weights)))
        scores = np.exp(-violations @ np.array(weights, float))
        counts = rng.multinomial(tokens, scores / scores.sum(axis=1, keepdims=True))
        rows = violations.reshape(-1, len(weights))
        return lb.grammar.Tableaux.from_arrays(rows, counts.ravel(), [3] * tableau_count)

    return simulate
