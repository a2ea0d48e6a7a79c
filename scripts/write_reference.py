"""Write the action reference, from the registrations, to the path given."""

import re
import sys
from pathlib import Path
from typing import Any

from qiime2.sdk import PluginManager

from q2_bgcorrect.actions.citations import reference
from q2_bgcorrect.actions.signatures import SHARED_PARAMETERS
from q2_bgcorrect.core.methods.recipe import recipe_names

HEAD = """# Action reference

`make docs` writes this page from the registrations. `qiime bgcorrect ACTION --help` shows the same.
In Python, hyphens become underscores. The recipes are: {recipes}.

Parameters that many actions share:

| Name | Meaning |
|---|---|
{shared}
"""


def type_name(qiime_type: Any) -> str:
    """The same in every release of the framework, and with no long list of recipes."""
    text = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹]", "", repr(qiime_type))
    text = re.sub(r"Str % Choices\([^)]*'clr\+[^)]*\)", "recipe", text)
    text = re.sub(r"Str % Choices\(([^)]*)\)", lambda m: m[1].replace("'", ""), text)
    return re.sub(r" % Range\([^)]*\)", "", text).replace(" | ", " or ")


def section(action: Any) -> str:
    signature, rows, shared = action.signature, [], []
    groups = {"i": signature.inputs, "p": signature.parameters, "o": signature.outputs}
    for prefix, specs in groups.items():
        for name, spec in specs.items():
            text, flag = spec.description if spec.has_description() else "", name.replace("_", "-")
            if text == SHARED_PARAMETERS.get(name, (None, None))[1]:
                shared.append(f"`{flag}`" + ("" if spec.has_default() else " (required)"))
                continue
            kind = type_name(spec.qiime_type)
            flag = f"--m-{flag}-file" if kind == "Metadata" else f"--{prefix}-{flag}"
            default = "required" if not spec.has_default() else spec.default
            rows.append(f"| `{flag}` | {kind} | {'' if default is None else default} | {text} |")
    function = action._callable
    lines = [
        f"## {action.id.replace('_', '-')}\n",
        f"**{action.name}.** {action.description}\n",
        "| Option | Type | Default | Meaning |\n|---|---|---|---|",
        *rows,
        *([f"\nAlso: {', '.join(shared)}."] if shared else []),
        "\nCite: " + " ".join(reference(key) for key in function.registration.cite),
    ]
    return "\n".join(lines)


actions = PluginManager().plugins["bgcorrect"].actions
head = HEAD.format(
    recipes=", ".join(f"`{name}`" for name in recipe_names()),
    shared="\n".join(f"| `{k.replace('_', '-')}` | {v[1]} |" for k, v in SHARED_PARAMETERS.items()),
)
sections = [section(actions[name]) for name in sorted(actions) if not name.startswith("_")]
Path(sys.argv[1]).write_text(head + "\n" + "\n\n".join(sections) + "\n", encoding="utf-8")
