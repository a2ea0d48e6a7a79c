"""The papers that actions and reports cite."""

from qiime2.plugin import Citations

CITATIONS = Citations.load("citations.bib", package="q2_bgcorrect")


def reference(key: str) -> str:
    """A citation as one line of plain text."""
    fields = CITATIONS[key].fields
    first_author = fields["author"].split(",")[0]
    others = " et al." if " and " in fields["author"] else ""
    text = f"{first_author}{others} ({fields['year']}). {fields['title']}. {fields['journal']}."
    return " ".join(text.replace("{", "").replace("}", "").split())
