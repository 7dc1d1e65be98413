"""The shortcuts of `TextColumn` agree with the general parsing of its cells."""

import pytest

from leastbias.io.tables.columns import TextColumn


def test_small_integers_are_cast_with_zero_for_an_empty_cell():
    integers = TextColumn(["3", "", "-127", "127", "0"]).cast_to_int8()
    assert integers.tolist() == [3, 0, -127, 127, 0]


@pytest.mark.parametrize("text", ["128", "-128", "1.5", "1,000", "NA", "**", "1!"])
def test_any_other_cell_prevents_the_cast(text):
    assert TextColumn(["1", text]).cast_to_int8() is None


def test_sample_texts_are_cleaned_and_distinct():
    assert TextColumn(["b", " a", "", " NA ", "a", "b "]).sample_texts == ["b", "a"]
