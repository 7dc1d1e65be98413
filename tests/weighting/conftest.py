from pathlib import Path

import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def examples():
    return Path(__file__).resolve().parents[2] / "examples" / "weighting"


@pytest.fixture(scope="session")
def create_people():
    """Return a function that draws a table with text, integer and numeric columns."""

    def draw_table(row_count=300, seed=0):
        rng = np.random.default_rng(seed)
        latent = rng.normal(size=row_count)
        return pd.DataFrame(
            {
                "sex": np.where(latent + rng.normal(size=row_count) > 0.3, "f", "m"),
                "age": np.digitize(latent + rng.normal(size=row_count), [-0.7, 0.5]) + 1,
                "region": rng.choice(["north", "south"], row_count),
                "x": latent + rng.normal(size=row_count),
                "y": 100 + 3 * latent + rng.normal(size=row_count),
                "base": rng.uniform(0.5, 2, row_count),
            }
        )

    return draw_table


@pytest.fixture(scope="session")
def margins():
    return {"sex": {"f": 0.52, "m": 0.48}, "age": {1: 0.25, 2: 0.35, 3: 0.4}}
