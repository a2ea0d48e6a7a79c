"""Metadata cells as people type them."""

import numpy as np
import pandas as pd
import pytest

from q2_bgcorrect.core.runtime.errors import InputError
from q2_bgcorrect.core.study.columns import as_labels, is_labels
from q2_bgcorrect.core.study.reading import Columns


def read(cells, **declared):
    return Columns(pd.DataFrame({"x": cells}), **declared).variable("x")


def test_two_encodings_of_an_accent_are_one_level():
    assert as_labels(pd.Series(["Zo\u00eb", "Zoe\u0308"])).nunique() == 1


@pytest.mark.parametrize("twin", ["CASE", "case.", "\uff43\uff41\uff53\uff45"])
def test_levels_that_look_alike_are_refused(twin):
    with pytest.raises(InputError, match="differ only in"):
        as_labels(pd.Series(["case", "control", twin]))


@pytest.mark.parametrize(
    "cells",
    [
        ["37,7", "48,6", "20", "61,5"],
        ["37.7", "48.6", "20", "Infinity"],
        [*map(str, range(20, 40)), "unknown"],
    ],
)
def test_numbers_that_were_read_as_text_are_refused(cells):
    with pytest.raises(InputError, match="looks numeric"):
        read(cells)
    assert is_labels(read(cells, declared_labels=frozenset("x")))


@pytest.mark.parametrize(
    "cells", [["1", "2", "3", "pilot"], ["0.5", "1.5", "2.5", "3.5"], ["1", "2", "4"] * 3, [None]]
)
def test_text_that_resembles_numbers_stays_labels(cells):
    assert is_labels(read(cells))


@pytest.mark.parametrize(
    "values", [[1, 2, 4, 5], [20190101, 20190108, 20190301], [0, 1, 2], range(1, 41)]
)
@pytest.mark.parametrize("word", [None, "not collected"])
def test_whole_numbers_that_repeat_are_not_guessed(values, word):
    cells = [*values] * 3 if word is None else [*map(str, values), word] * 3
    with pytest.raises(InputError, match=r"`as_labels`.*`as_numbers`"):
        read(cells)
    assert read(cells, declared_labels=frozenset("x")).cat.categories.size == len(values)
    assert read(cells, declared_numbers=frozenset("x")).max() == max(values)


def test_two_values_are_labels_and_values_of_their_own_or_decimals_are_numbers():
    assert is_labels(read([3, 7] * 5))
    assert not is_labels(read([*range(20), 1, 2, 3]))
    assert not is_labels(read([0.5, 1, 2] * 5))


@pytest.mark.parametrize(
    "word",
    [
        *("not applicable", "Not Collected", "NOT PROVIDED", "restricted access", "Missing"),
        *("missing: control sample", "NA", "N/A"),
    ],
)
def test_a_word_for_no_value_is_an_empty_cell(word):
    for cells, clean in ((["1.5", "2", "3"], [1.5, 2, 3]), (["a", "b", "a"],) * 2):
        pd.testing.assert_series_equal(read([*cells, word]), read([*clean, np.nan]))
    assert read(["a", word], batch="x").count() == 1 + (word in ("NA", "N/A"))


@pytest.mark.parametrize("level", ["None", "Na", "missing teeth", "unknown"])
def test_other_words_are_levels(level):
    assert read(["a", level]).count() == 2
