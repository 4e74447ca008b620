"""Why files of an upload could not be read. The causes are kept, and the files' names are not."""

from collections import Counter
from collections.abc import Iterable, Mapping

from candidscan.data.errors import UnreadableError


def count_causes(errors: Iterable[UnreadableError]) -> dict[str, int]:
    """Count the unread files by cause. The causes are kept, and the files' names are not."""
    return dict(Counter(error.cause for error in errors))


def problem_lines(causes: Mapping[str, int] | None) -> list[str]:
    """Return one line of plain text for each cause."""
    return [
        f"{'1 file' if count == 1 else f'{count:,} files'}: {cause}"
        for cause, count in (causes or {}).items()
    ]
