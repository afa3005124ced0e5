from . import _check_torch
from .native._rust import add_one
