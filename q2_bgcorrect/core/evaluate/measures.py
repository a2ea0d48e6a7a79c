"""The names of the scorecard's R-squared measures."""

from collections.abc import Iterable
from dataclasses import dataclass

from .variance import AITCHISON, BRAY_CURTIS

DISTANCE_KEYS = {BRAY_CURTIS: "braycurtis", AITCHISON: "aitchison"}
TECHNICAL_TERMS = ("batch", "confounder")


@dataclass(frozen=True)
class Share:
    """The R-squared of one term on one distance."""

    term: str
    distance: str
    column: str = ""  # Of a confounder.

    @property
    def key(self) -> str:
        return self._named(f"_{DISTANCE_KEYS[self.distance]}")

    @property
    def chance(self) -> str:
        return self._named("_chance" + "_aitchison" * (self.distance == AITCHISON))

    def _named(self, measure: str) -> str:
        return f"{self.term}_r2{measure}" + f":{self.column}" * bool(self.column)

    @classmethod
    def among(cls, keys: Iterable[str], *terms: str) -> list["Share"]:
        """Those of these terms that a scorecard has."""
        keys = list(keys)
        columns = dict.fromkeys(key.partition(":")[2] for key in keys)
        every = (cls(t, d, column) for t in terms for column in columns for d in DISTANCE_KEYS)
        return [share for share in every if share.key in keys]

    @classmethod
    def chances(cls, keys: Iterable[str], *terms: str) -> dict[str, str]:
        """The key of its chance level, for each share of these terms and the batch's accuracy."""
        shares = {share.key: share.chance for share in cls.among(keys, *terms)}
        return shares | {"batch_accuracy": "batch_accuracy_chance"}
