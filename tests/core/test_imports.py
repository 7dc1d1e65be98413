"""The core's lazy exports."""

import ast
from importlib import import_module
from pathlib import Path

from leastbias import core


def test_every_name_that_type_checkers_see_loads_from_the_same_module():
    tree = ast.parse(Path(core.__file__).read_text(encoding="utf-8"))
    (type_checking_block,) = (node for node in tree.body if isinstance(node, ast.If))
    assert type_checking_block.body
    for statement in type_checking_block.body:
        for alias in statement.names:
            assert getattr(core, alias.name) is getattr(import_module(statement.module), alias.name)


def test_the_minimizer_is_not_exported():
    # With it, an application could bypass the contract that `lint-imports` enforces.
    assert not hasattr(core, "minimize_newton")
