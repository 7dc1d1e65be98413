import pytest

from leastbias.io.files import InputFile
from leastbias.io.tables import read_table
from leastbias.notes import capture_notes


@pytest.fixture(params=[10**9, 0], ids=["csv", "polars"])
def read_content(request, tmp_path):
    """Save text or bytes, and return its table and notes. Each test runs with both parsers."""

    def read(content, reader=read_table, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        with capture_notes() as notes:
            return reader(InputFile(path, **options), min_polars_bytes=request.param), notes

    return read
