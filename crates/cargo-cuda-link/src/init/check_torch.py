"""Written by `cargo cuda-link init`: refuses a torch that the extension was not built for."""

import re
from importlib.metadata import PackageNotFoundError, requires

import torch


def _check(distribution: str) -> None:
    try:
        requirements = requires(distribution) or []
    except PackageNotFoundError:
        return
    for requirement in requirements:
        pinned = re.match(r"torch *\(?== *(\d+\.\d+)\b", requirement)
        if pinned and not torch.__version__.startswith(f"{pinned[1]}."):
            raise ImportError(f"{distribution} needs {requirement}, but this is torch {torch.__version__}")
