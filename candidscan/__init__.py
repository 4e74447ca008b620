"""Brain MRI tumour analysis that says how far each answer can be trusted. For research only.

The names in `__all__` are the Python interface. Each loads its libraries when it is first used.
"""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

# `data`, `models` and the other folders are imported as `candidscan.data` and so on, which leaves
# those names to the user. A wheel holds them in this package. A checkout holds them beside it.
APP_FOLDER = Path(__file__).parent / "_app"
if not APP_FOLDER.is_dir():
    APP_FOLDER = Path(__file__).parent.parent
    __path__.append(str(APP_FOLDER))

__all__ = [
    "CandidScanError",
    "Evaluation",
    "OptionError",
    "SeriesResult",
    "StudyFindings",
    "UnreadableError",
    "analyze",
    "analyze_study",
    "compare",
    "evaluate",
    "find_duplicates",
]

if TYPE_CHECKING:
    from candidscan.bench.scoring.evaluation_report.results import Evaluation
    from candidscan.data.errors import CandidScanError, OptionError, UnreadableError
    from candidscan.interface.analysis import analyze, analyze_study
    from candidscan.interface.duplicates import find_duplicates
    from candidscan.interface.evaluation import compare, evaluate
    from candidscan.interface.results import SeriesResult, StudyFindings
else:
    _MODULES = {
        **dict.fromkeys(("CandidScanError", "OptionError", "UnreadableError"), "data.errors"),
        **dict.fromkeys(("compare", "evaluate"), "interface.evaluation"),
        "Evaluation": "bench.scoring.evaluation_report.results",
        **dict.fromkeys(("SeriesResult", "StudyFindings"), "interface.results"),
        **dict.fromkeys(("analyze", "analyze_study"), "interface.analysis"),
        "find_duplicates": "interface.duplicates",
    }

    def __getattr__(name):
        if name == "__version__":
            return import_module("candidscan.inference.product").VERSION
        if name not in _MODULES:
            raise AttributeError(f"module 'candidscan' has no attribute {name!r}")
        return getattr(import_module(f"candidscan.{_MODULES[name]}"), name)

    def __dir__():
        return __all__
