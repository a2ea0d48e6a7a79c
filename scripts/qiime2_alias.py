"""Redirect `qiime2.*` to `rachis.*`, as the conda distributions do and the PyPI wheel does not."""

import importlib
import importlib.util
import sys


class RachisAlias:
    def find_spec(self, name, path=None, target=None):
        return importlib.util.spec_from_loader(name, self) if name.startswith("qiime2.") else None

    def create_module(self, spec):
        return None

    def exec_module(self, module):
        name = module.__name__
        sys.modules[name] = importlib.import_module(name.replace("qiime2", "rachis", 1))


sys.meta_path.insert(0, RachisAlias())
sys.modules["qiime2"] = importlib.import_module("rachis")
