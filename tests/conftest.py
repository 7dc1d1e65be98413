from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

from leastbias.cli.main import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

CORPUS = Path(__file__).resolve().parents[2] / "shared" / "corpus"


@pytest.fixture(scope="session")
def corpus():
    """The directory of third-party data sets, which is outside the repository."""
    if not CORPUS.is_dir():
        pytest.skip("needs the corpus of real data in ../shared/corpus")
    return CORPUS


@pytest.fixture
def run():
    """A function that runs the command line. Its result has `exit_code`, `stdout` and `stderr`."""

    def run_command(*arguments):
        return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)

    return run_command
