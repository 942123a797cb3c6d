"""The library's notes, which the command prints, as warnings."""

import inspect
import os
import warnings


class NoteWarning(UserWarning):
    """Something worth knowing about a result, such as dead components or rows left out."""


class ReadWarning(NoteWarning):
    """How a file or a table was read, so that a wrong choice shows."""


def warn(message: str, is_reading: bool) -> None:
    """Warn at the first line outside this package, however deep in it the note arose."""
    package, level, frame = os.path.dirname(__file__), 1, inspect.currentframe()
    while frame is not None and os.path.dirname(frame.f_code.co_filename) == package:
        level, frame = level + 1, frame.f_back
    warnings.warn(message, ReadWarning if is_reading else NoteWarning, stacklevel=level)
