"""The library's defaults, by function and then by keyword, so that signatures can show them."""

import json
from typing import Any

from . import _native

DEFAULTS: dict[str, dict[str, Any]] = json.loads(_native.defaults())
