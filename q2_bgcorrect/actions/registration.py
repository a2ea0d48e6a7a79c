"""`@action` keeps each registration beside its function."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, Literal, TypeVar, get_args, get_origin

from qiime2.plugin import Plugin

from .citations import CITATIONS
from .examples import ExampleInput
from .signatures import SHARED_PARAMETERS, Field

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class action:
    """Describes the decorated function to QIIME 2. Its docstring becomes the help text.

    `example` maps argument names to values or to `ExampleInput`s.
    """

    kind: Literal["method", "visualizer", "pipeline"]
    title: str
    inputs: Mapping[str, Field]
    cite: Sequence[str]
    example: Mapping[str, Any]
    parameters: Mapping[str, Field] = field(default_factory=dict)
    outputs: Mapping[str, Field] = field(default_factory=dict)

    def __call__(self, function: Function) -> Function:
        # Older releases refuse an annotated pipeline, and read several views only as a plain tuple.
        annotations = function.__annotations__
        if self.kind == "pipeline":
            annotations.clear()
        elif get_origin(annotations["return"]) is tuple:
            annotations["return"] = get_args(annotations["return"])
        vars(function)["registration"] = self
        return function

    def register(self, plugin: Plugin, function: Callable[..., Any]) -> None:
        described = {**SHARED_PARAMETERS, **self.parameters}
        parameters = {
            name: described[name]
            for name in inspect.signature(function).parameters
            if name not in (*self.inputs, "ctx", "output_dir")
        }
        details: dict[str, Any] = {}
        groups = {"input": self.inputs, "parameter": parameters, "output": self.outputs}
        for group, fields in groups.items():
            if fields or group != "output":
                types = {name: qiime_type for name, (qiime_type, _) in fields.items()}
                details[f"{group}s"] = list(types.items()) if group == "output" else types
                details[f"{group}_descriptions"] = {
                    name: text for name, (_, text) in fields.items()
                }
        getattr(plugin, f"{self.kind}s").register_function(
            function=function,
            name=self.title,
            description=" ".join((function.__doc__ or "").split()),
            citations=[CITATIONS[key] for key in self.cite],
            examples={"simulated_studies": functools.partial(self._show, function.__name__)},
            **details,
        )

    def _show(self, action_id: str, use: Any) -> None:
        def declared(value: Any) -> Any:
            if isinstance(value, list):
                return [declared(item) for item in value]
            return value.declare(use) if isinstance(value, ExampleInput) else value

        outputs = list(self.outputs) or ["visualization"]
        use.action(
            use.UsageAction(plugin_id="bgcorrect", action_id=action_id),
            use.UsageInputs(**{name: declared(value) for name, value in self.example.items()}),
            use.UsageOutputNames(**{name: name for name in outputs}),
        )


def register_actions(plugin: Plugin, module: ModuleType) -> None:
    for member in vars(module).values():
        if inspect.isfunction(member) and hasattr(member, "registration"):
            member.registration.register(plugin, member)
