"""However a column's groups are written, an action gives the same result or refuses."""

import numpy as np
import pytest
from every_action import STUDIES, example, outcome
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from test_properties import SEEDED

from q2_bgcorrect.core.study.reading import AmbiguousColumn

METADATA = STUDIES.metadata.assign(
    plate=[f"plate-{row // 5 % 3}" for row in range(len(STUDIES.metadata))]
)
CODINGS = {
    "text": lambda number: f"level {number}",
    "numbers with gaps": float,
    "dates as text": lambda number: str(np.datetime64("2019-01-01") + number),
    "dates as numbers": lambda n: float(str(np.datetime64("2019-01-01") + n).replace("-", "")),
}
ALL_ROLES = {"confounders": ["plate"], "subject": "subject"}
RUNS = {
    "check_design": ALL_ROLES,
    "correct": ALL_ROLES | {"recipe": "clr+dcc", "protect": ["disease"]},
    "compare": {"recipes": ["conqur"], "subject": "subject"},
    "lodo_evaluate": {"scheme": "cross-validation", "repeats": 1, "model": "ridge"},
    "combat": {"protect": ["plate"]},
    "quantile_match": {"protect": ["plate"]},
    "mmuphin": {"protect": ["plate"]},
    "combat_seq": {"protect": ["plate"]},
    "conqur": {"protect": ["plate"]},
    "limma": {"protect": ["plate"]},
    "plsda_batch": {"protect": ["plate"]},
    "sva": {"protect": ["plate"]},
    "ruv_iii_nb": {},
    "ac_pcoa": {"confounders": ["study", "plate"]},
    "ruv_s": {},
}
ITERATIVE = {"combat_seq", "conqur"}  # Where their fits stop can move a few counts.
# Outputs that are laid out by the levels' names.
BY_LEVEL = {"cross-table.tsv", "batches.tsv", "predictions", "predictions.tsv"}


def numbers_of(action, metadata, **declared):
    found = outcome(action, **example(action) | RUNS[action] | {"metadata": metadata}, **declared)
    kept = (frame for name, frame in found.items() if name not in BY_LEVEL)
    return np.concatenate([frame.select_dtypes("number").to_numpy().ravel() for frame in kept])


@st.composite
def recodings(draw):
    columns = {}
    for name in ("study", "plate", "disease", "subject"):
        levels = METADATA[name].unique()
        some = st.lists(
            st.integers(0, 999), min_size=len(levels), max_size=len(levels), unique=True
        )
        coded = map(CODINGS[draw(st.sampled_from(list(CODINGS)))], draw(some))
        columns[name] = METADATA[name].map(dict(zip(levels, coded, strict=True)))
    return METADATA.assign(**columns)


@pytest.mark.parametrize("action", RUNS)
def test_any_recoding_gives_the_same_result_or_a_refusal(action):
    expected = numbers_of(action, METADATA)

    @settings(SEEDED, max_examples=4, phases=[Phase.generate])
    @given(recodings())
    def check(metadata):
        try:
            found = numbers_of(action, metadata)
        except AmbiguousColumn:
            found = numbers_of(action, metadata, as_labels=["study", "plate"])
        if action in ITERATIVE:
            assert np.isclose(found, expected, atol=1).mean() > 0.995
        else:
            np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-8)

    check()
