"""Builds the plugin that QIIME 2 loads."""

from qiime2.plugin import Plugin

from . import __version__, actions
from .actions.registration import register_actions
from .artifacts import distance_matrices, frames, reads, saved_corrections, summaries, tables
from .core.methods.registry import modules_of

plugin = Plugin(
    name="bgcorrect",
    version=__version__,
    website="https://library.qiime2.org",
    package="q2_bgcorrect",
    short_description="Find and remove batch effects and technical confounders.",
    description=(
        "Finds and removes background noise (batch effects and technical confounders) in feature "
        "tables and distance matrices, and reports whether the correction helped. "
        "Start with check-design, then compare and correct."
    ),
    user_support_text="Ask on the QIIME 2 forum: https://forum.qiime2.org",
)

for artifact_module in (tables, distance_matrices, frames, summaries, reads, saved_corrections):
    artifact_module.register(plugin)
for action_module in modules_of(actions):
    register_actions(plugin, action_module)
