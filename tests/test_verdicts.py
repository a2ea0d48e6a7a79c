"""Held-out batches count by their information, and only what exceeds noise is flagged."""

import numpy as np
import pandas as pd
import pytest
from helpers import artifact, assert_close, run, shared_frame, shared_metadata

from benchmarks.inputs import design_from
from q2_bgcorrect.core.evaluate import folds
from q2_bgcorrect.core.evaluate.held_out_means import HeldOutFolds, against_baseline
from q2_bgcorrect.core.evaluate.prediction_summary import summarise_predictions
from q2_bgcorrect.core.study.simulate import simulate_studies


def predictions(rng, sizes, signals, repeats=1):
    """Two classes. `signals` has, for each recipe, how far apart it sets them in each fold."""
    frames = []
    for fold, size in enumerate(sizes):
        subject = np.repeat(np.arange(size), repeats)
        is_case, shared = subject % 2 == 1, rng.normal(size=size)
        for recipe, signal in signals.items():
            noise = (shared + 0.5 * rng.normal(size=size))[subject] / np.sqrt(1.25)
            score = np.broadcast_to(signal, len(sizes))[fold] * is_case + noise
            columns = {"recipe": recipe, "held_out": f"b{fold}", "batch": f"b{fold}"}
            columns |= {"sample-id": [f"{fold}-{row}" for row in range(len(subject))]}
            columns |= {"subject": [f"{fold}-{person}" for person in subject]}
            columns |= {"true": np.where(is_case, "case", "control")}
            frames.append(pd.DataFrame(columns | {"score:case": score, "score:control": -score}))
    return pd.concat(frames, ignore_index=True)


def means_of(*arguments, **options):
    return against_baseline(HeldOutFolds.of(predictions(*arguments, **options)), overlapping=False)


def test_a_study_of_twelve_does_not_count_as_one_of_three_hundred():
    signals = {"none": 1, "other": [1, 1, 1, -3]}
    other = means_of(np.random.default_rng(0), [300, 300, 300, 12], signals).loc["other"]
    assert other["unweighted_mean"] < 0.62
    assert_close(other["mean"], 0.76, 0.04)
    assert other["change_low"] < 0 < other["change_high"]


@pytest.mark.parametrize("repeats", [1, 4])
@pytest.mark.parametrize("sizes", [[80], [120, 100, 80, 80, 12]])
def test_intervals_cover_the_truth_and_equal_recipes_are_not_told_apart(sizes, repeats):
    rng, true_auc = np.random.default_rng(1), 0.76025  # The normal's share below 1 / root 2.
    found = [means_of(rng, sizes, {"none": 1, "other": 1}, repeats=repeats) for _ in range(60)]
    other = pd.DataFrame([means.loc["other"] for means in found])
    assert ((other["low"] < true_auc) & (true_auc < other["high"])).mean() >= 0.88
    assert (other["holm_p"] < 0.05).mean() <= 0.1
    assert (other["high"] - other["low"]).median() < 0.25


def test_a_change_in_one_dominant_study_is_not_taken_for_that_of_all():
    rng, sizes = np.random.default_rng(3), [600, 40, 40, 40, 40, 40]
    found = [means_of(rng, sizes, {"none": 1, "other": rng.normal(1, 0.3, 6)}) for _ in range(60)]
    assert np.mean([means.loc["other", "holm_p"] < 0.05 for means in found]) <= 0.1


def test_a_steady_gain_and_a_steady_loss_are_told_from_noise():
    signals = {"none": 1, "better": 1.5, "same": 1, "worse": 0.5}
    found = summarise_predictions(predictions(np.random.default_rng(2), [150] * 5, signals), False)
    assert (list(found.better), list(found.worse)) == (["better"], ["worse"])


def test_different_seeds_give_different_folds():
    studies = simulate_studies(100, 5, 2)
    ids = studies.table.sample_ids
    design = design_from(studies.metadata, ids, batch="study", phenotype="disease")
    held_out = [
        tuple(fold.held_out)
        for seed in range(3)
        for part in folds.part_names(design, folds.CROSS_VALIDATION, 10)
        for fold in folds.folds_of(part, design, folds.CROSS_VALIDATION, seed)
    ]
    assert len(set(held_out)) == 150


@pytest.mark.parametrize("seed", range(3))
def test_no_seed_flags_lodo_on_studies_of_very_uneven_size(seed):
    scores = run(
        "_score-recipes",
        table=artifact(shared_frame("data/crc-16s/table.tsv.gz")),
        metadata=shared_metadata("data/crc-16s/metadata.tsv"),
        batch="study",
        phenotype="disease",
        recipes=["quantile-match"],
        random_seed=seed,
    ).scores.view(pd.DataFrame)
    assert scores["lodo_change_low"][1] < 0 < scores["lodo_change_high"][1]
    assert "LODO" not in scores["flags"][1]
