"""Survey samples and their population margins."""

import numpy as np
import pandas as pd

LEVEL_COUNTS = {"sex": 2, "age": 5, "school": 4, "region": 6, "occupation": 9, "vote": 7}


def draw_correlated_normals(rng, row_count, column_count):
    return 0.5 * rng.normal(size=(row_count, 1)) + rng.normal(size=(row_count, column_count))


def create_survey(row_count, *, has_text_labels=True):
    """Return a sample of six correlated categories and an income, and uniform margins."""
    rng = np.random.default_rng(0)
    scores = draw_correlated_normals(rng, row_count, len(LEVEL_COUNTS))
    columns, margins = {}, {}
    for score, (name, level_count) in zip(scores.T, LEVEL_COUNTS.items(), strict=True):
        labels = np.arange(level_count)
        if has_text_labels:
            labels = np.array([f"{name} {code}" for code in labels], object)
        codes = ((score / 4 + 0.5) * level_count).clip(0, level_count - 1).astype(int)
        columns[name] = labels[codes]
        margins[name] = dict.fromkeys(labels.tolist(), 1 / level_count)
    columns["income"] = rng.lognormal(10 + 0.1 * scores[:, 0], 0.5).round(2)
    return pd.DataFrame(columns), margins


def compute_margin_residual(survey, margins, weights):
    """Return the largest distance of a weighted proportion from its target."""
    proportions = pd.Series(np.asarray(weights) / np.sum(weights))
    return max(
        (proportions.groupby(survey[name]).sum() - pd.Series(targets)).abs().max(skipna=False)
        for name, targets in margins.items()
    )
