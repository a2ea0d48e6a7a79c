"""What stands against correcting a study at all, whatever the recipe."""

from ..runtime.findings import Finding
from .confounding import require_told_apart
from .overlap import require_shared_features, unshared_features
from .scan import determined_columns
from .split import Split


def limits_of_correction(split: Split) -> list[Finding]:
    """Refuse a study whose corrected table should not be used, and say what qualifies any other."""
    design = split.design
    require_told_apart(design)
    by_batch = require_shared_features(split.table, design.need("batch"))
    found = [unshared_features(split.table, design, by_batch), *determined_columns(split.study)]
    return [finding for finding in found if finding]
