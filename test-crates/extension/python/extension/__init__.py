from importlib.metadata import requires

import torch

_needed: str = next(line for line in requires("extension") or [] if line.startswith("torch=="))
if _needed != "torch==" + torch.__version__.split("+")[0]:
    raise ImportError(f"extension needs {_needed}, but this is torch {torch.__version__}")

from .native._rust import add_one
