"""PCA correction that removes as many components as helps prediction (Briscoe et al. 2022)."""

from dataclasses import dataclass, field, replace

import numpy as np

from ...numerics.centred import Centred
from ...numerics.learners import Learner
from ...numerics.matrix import Dense
from ...numerics.pca import principal_components
from ...runtime.errors import require_at_most
from ...study.design import Design
from ...study.size import Size
from ...study.table import Table
from ..training import MOST_TRAINING_SAMPLES, task_of
from .pca_correct import RemovesComponents

MOST_COMPONENTS = 20


@dataclass(eq=False)
class PcaCorrectTuned(RemovesComponents):
    """Tries 1 to 20 components, from one decomposition, on a split of the labelled samples."""

    name = "pca-correct-tuned"
    needs = frozenset({"phenotype"})
    tuned_by_prediction = True

    learner: Learner = field(default_factory=Learner)
    max_training_samples: int = MOST_TRAINING_SAMPLES

    def memory(self, size: Size) -> float:
        return super().memory(size) + 3 * size.subsample(self.max_training_samples).dense

    def _fit(self, table: Table, design: Design) -> None:
        found = principal_components(Centred.of(table.values), MOST_COMPONENTS + 1)
        most = len(found.variances) - 1
        require_at_most("n_components", 1, most, "one component must remain")
        task = task_of(design, self.learner.random_seed, self.max_training_samples)
        residuals, scores = table.values.take(task.training).dense(), found.scores[task.training]
        task = replace(task, targets=task.targets[task.training], training=np.arange(len(scores)))
        skills = []
        for component in range(most):
            residuals -= np.outer(scores[:, component], found.loadings[:, component])
            skills.append(self.learner.validate(task, Dense(residuals)))
        self._keep(found, int(np.argmax(skills)) + 1)
