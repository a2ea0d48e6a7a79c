"""Every transform and correction, by name. A class joins by being named in its package."""

import importlib
import pkgutil
from functools import cache
from types import ModuleType
from typing import Any

from . import corrections as corrections_package
from . import transforms as transforms_package
from .step import Correction, Transform


def modules_of(package: ModuleType) -> list[ModuleType]:
    """Those in its folders too."""
    found = pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    return [importlib.import_module(name) for name in sorted(module.name for module in found)]


def _discover(package: ModuleType, base: type) -> dict[str, Any]:
    found = {
        vars(member)["name"]: member
        for module in modules_of(package)
        for member in vars(module).values()
        if isinstance(member, type) and issubclass(member, base) and "name" in vars(member)
    }
    return dict(sorted(found.items()))


@cache
def transforms() -> dict[str, type[Transform]]:
    return _discover(transforms_package, Transform)


@cache
def corrections() -> dict[str, type[Correction]]:
    return _discover(corrections_package, Correction)
