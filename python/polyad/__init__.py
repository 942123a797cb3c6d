"""Factorize large sparse count tensors on any GPU, or on the CPU.

Options are those of the `polyad` command, with `_` for `-`: `min_count=2` is `--min-count 2`.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import _native

if TYPE_CHECKING:
    from . import eval as eval
    from ._fit import Tuning as Tuning
    from ._fit import devices as devices
    from ._fit import fit as fit
    from ._fit import interleave as interleave
    from ._fit import tune as tune
    from ._model import Model as Model
    from ._model import Score as Score
    from ._model import load as load
    from ._nmf import NMF as NMF
    from ._notes import NoteWarning as NoteWarning
    from ._notes import ReadWarning as ReadWarning
    from ._tensor import Tensor as Tensor
    from ._tensor import count as count
    from ._tensor import tensor as tensor
    from ._words import Vectors as Vectors
    from ._words import expressions as expressions
    from ._words import senses as senses

__version__ = _native.VERSION

# Without a desktop session, Mesa's device picker prints an error that is none of ours.
if "XDG_RUNTIME_DIR" not in os.environ:
    os.environ.setdefault("NODEVICE_SELECT", "1")

# Names load on first use: the command starts without NumPy, and only NMF needs scikit-learn.
_NAMES = {
    "_fit": ("Tuning", "devices", "fit", "interleave", "tune"),
    "_model": ("Model", "Score", "load"),
    "_nmf": ("NMF",),
    "_notes": ("NoteWarning", "ReadWarning"),
    "_tensor": ("Tensor", "count", "tensor"),
    "_words": ("Vectors", "expressions", "senses"),
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names}
__all__ = ["eval", *(name for name in _MODULES if name != "NMF")]


def __getattr__(name: str) -> Any:
    if name == "eval":
        return import_module(".eval", __name__)
    if name not in _MODULES:
        raise AttributeError(f"module 'polyad' has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
