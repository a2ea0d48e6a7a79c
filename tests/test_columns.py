"""Metadata cells as people type them."""

import pandas as pd
import pytest

from q2_bgcorrect.core.runtime.errors import InputError
from q2_bgcorrect.core.study.columns import as_labels, as_variable, is_labels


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
        ["37.7", "48.6", "20", "n/a"],
        ["37.7", "48.6", "20", "Infinity"],
        [*map(str, range(20, 40)), "unknown"],
    ],
)
def test_numbers_that_were_read_as_text_are_refused(cells):
    with pytest.raises(InputError, match="looks numeric"):
        as_variable(pd.Series(cells, name="age"))


@pytest.mark.parametrize("cells", [["1", "2", "3", "pilot"], ["0.5", "1.5", "2.5", "3.5"], [None]])
def test_labels_that_resemble_numbers_stay_labels(cells):
    assert is_labels(as_variable(pd.Series(cells, dtype=object)))
