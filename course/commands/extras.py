"""Tells how to get an extra that a command needs."""

import importlib.metadata
import importlib.util
import re
import sys

from autograder.errors import UserError


def _requirements(extra: str) -> list[str]:
    try:
        declared = importlib.metadata.requires("tensor-course") or []
    except importlib.metadata.PackageNotFoundError:
        return []
    return [line.partition(";")[0] for line in declared if re.search(rf"extra == .{extra}.$", line)]


def require(extra: str, *modules: str) -> None:
    """Names the extra's own packages: the course may have come from a wheel that is gone, and is not on PyPI."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
            packages = " ".join(f'"{requirement}"' for requirement in _requirements(extra))
            advice = "To get it" if packages else "In the course's folder"
            raise UserError(
                f"This command needs {module}, from the `{extra}` extra. {advice}, run:\n"
                f"{python} -m pip install " + (packages or f'".[{extra}]"')
            )
