"""Entry points: the command line, settings and the speed benchmark."""

import sys
from pathlib import Path

# A wheel keeps `data`, `models` and the other generic names in `_app`, out of site-packages' way.
_INSTALLED = Path(__file__).parent / "_app"
APP_FOLDER = _INSTALLED if _INSTALLED.is_dir() else Path(__file__).parent.parent
if str(APP_FOLDER) not in sys.path[:1]:
    sys.path.insert(0, str(APP_FOLDER))
