"""Reading tables, and reweighting from a file."""

import csv
from functools import partial

import numpy as np
import pandas as pd
import polars as pl

import leastbias as lb
from harness.jobs import Job, Script, Trial, create_command
from inputs.features import MAX_RESIDUAL
from inputs.surveys import compute_margin_residual, create_survey

PACKAGES = ["pandas", "polars", "pyarrow"]
UNQUOTED_CSV, R_CSV = "plain", "R-style, quoted with NA"
CSV_ROW_COUNTS = [2000, 500_000]
MISSING_INCOME_STEP = 20  # in an R-style file, one income in this many is NA
MAX_RELATIVE_ERROR = 1e-12  # pandas' default float parser can be wrong in the last digits
COPY_SCRIPT = "import polars as pl; pl.read_csv(sys.argv[1]).write_csv(sys.argv[2])"


def write_survey(survey, variant, directory):
    """Write `survey`, and return its path and the pandas call that reads it."""
    if variant == "Parquet":
        survey.to_parquet(path := directory / "survey.parquet")
        return path, partial(pd.read_parquet, path)
    if variant == "workbook":
        pl.from_pandas(survey).write_excel(path := directory / "survey.xlsx")
        return path, partial(pd.read_excel, path, engine="calamine")
    path = directory / "survey.csv"
    if variant == "decimal commas":
        pl.from_pandas(survey).write_csv(path, separator=";", decimal_comma=True)
        return path, partial(pd.read_csv, path, sep=";", decimal=",")
    if variant == R_CSV:
        # As `write.csv` does: quoted row names under an empty header, quoted text and a bare NA.
        row_names = pl.int_range(1, pl.len() + 1).cast(pl.String).alias("")
        frame = pl.from_pandas(survey).select(row_names, pl.all())
        frame.write_csv(path, quote_style="non_numeric", null_value="NA")
    else:
        pl.from_pandas(survey).write_csv(path)
    return path, partial(pd.read_csv, path)


def create_survey_file(row_count, variant, directory):
    survey, margins = create_survey(row_count)
    if variant == R_CSV:
        survey.loc[::MISSING_INCOME_STEP, "income"] = np.nan
    return survey, margins, *write_survey(survey, variant, directory)


def create_reading_trial(row_count, variant, directory):
    """Read a file, and convert one column to floats and one to levels and codes."""
    from leastbias.io.tables import read_table  # internal, so a baseline may lack it

    survey, _, path, read_with_pandas = create_survey_file(row_count, variant, directory)

    def read_columns():
        table = read_table(path)
        return table.get_numeric("income", allow_missing=True), *table.get_levels("region")

    def read_peer_columns():
        frame = read_with_pandas()
        codes, levels = pd.factorize(frame["region"])
        return frame["income"].to_numpy(), levels, codes

    def compute_error(columns):
        incomes, levels, codes = columns
        expected = survey["income"].to_numpy()
        has_same_regions = np.array_equal(np.asarray(levels)[codes], survey["region"])
        if not has_same_regions or not np.array_equal(np.isnan(incomes), np.isnan(expected)):
            return np.inf
        return np.nanmax(np.abs(incomes / expected - 1))

    return Trial(read_columns, {"pandas": read_peer_columns}, compute_error)


def create_reweighting_trial(row_count, variant, directory):
    survey, margins, path, read_with_pandas = create_survey_file(row_count, variant, directory)
    return Trial(
        lambda: lb.reweight(path, margins=margins).weights,
        {"pandas, then reweight": lambda: lb.reweight(read_with_pandas(), margins=margins).weights},
        partial(compute_margin_residual, survey, margins),
    )


def create_command_trial(row_count, variant, directory):
    _, margins, path, _ = create_survey_file(row_count, UNQUOTED_CSV, directory)
    margins_path, output_path = directory / "margins.csv", directory / "weighted.csv"
    with margins_path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["variable", "level", "target"])
        for name, targets in margins.items():
            writer.writerows((name, level, target) for level, target in targets.items())
    return Trial(
        create_command("weigh", path, "--margins", margins_path, "-o", output_path),
        {"copying with Polars": Script(COPY_SCRIPT, path, directory / "copy.csv")},
    )


JOBS = [
    Job(
        "read-csv",
        create_reading_trial,
        "Rows",
        CSV_ROW_COUNTS,
        [UNQUOTED_CSV, R_CSV],
        max_error=MAX_RELATIVE_ERROR,
    ),
    Job(
        "reweight-csv",
        create_reweighting_trial,
        "Rows",
        CSV_ROW_COUNTS,
        [UNQUOTED_CSV, R_CSV],
        max_error=MAX_RESIDUAL,
    ),
    Job(
        "reweight-formats",
        create_reweighting_trial,
        "Rows",
        [20_000],
        ["decimal commas", "Parquet", "workbook"],
        max_error=MAX_RESIDUAL,
    ),
    Job("weigh-command", create_command_trial, "Rows", CSV_ROW_COUNTS, reports_memory=True),
]
