"""Scan every pair of genetic variants for interaction or for linkage disequilibrium."""

# The public names are those that __init__.pyi imports, which editors and type checkers read too.
# Each is loaded on first use, so that `dscan --help` does not wait for Dask, Zarr and Arrow.

import os
from functools import cache
from importlib import import_module
from typing import Any


@cache
def _public_names() -> dict[str, str]:
    """Read from the stub which module defines each public name."""
    import ast

    with open(os.path.join(os.path.dirname(__file__), "__init__.pyi"), encoding="utf-8") as stub:
        statements = ast.parse(stub.read()).body
    imports = [statement for statement in statements if isinstance(statement, ast.ImportFrom)]
    return {alias.name: statement.module for statement in imports for alias in statement.names}


def __getattr__(name: str) -> Any:
    """Import and return a public name."""
    if name == "__all__":
        return list(_public_names())
    if name not in _public_names():
        raise AttributeError(f"module 'dscan' has no attribute {name!r}")
    return getattr(import_module(_public_names()[name]), name)


def __dir__() -> list[str]:
    """List the public names, without importing them."""
    return list(_public_names())
