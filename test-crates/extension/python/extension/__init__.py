import re
from importlib.metadata import requires

import torch

_needed: str = next(line for line in requires("extension") or [] if re.match(r"torch *==", line))
if re.findall(r"\d+", _needed)[:2] != torch.__version__.split(".")[:2]:
    raise ImportError(f"extension needs {_needed}, but this is torch {torch.__version__}")

from .native._rust import add_one
