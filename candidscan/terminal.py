"""Results go to stdout; messages and progress bars go to stderr."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

Item = TypeVar("Item")

_stderr = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def print_json(fields: Mapping[str, object]) -> None:
    print(json.dumps(fields), flush=True)


def print_lines(*lines: str) -> None:
    print("\n".join(map(_printable, lines)), flush=True)


def tell(message: object) -> None:
    _stderr.print(_printable(str(message)))


def progress_bars(*, transient: bool = False) -> Progress:
    return Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        console=_stderr,
        transient=transient,
        disable=transient and not _stderr.is_terminal,
        redirect_stdout=sys.stdout.isatty(),
    )


def track(items: Iterable[Item], title: str, total: int) -> Iterator[Item]:
    with progress_bars() as bars:
        yield from bars.track(items, total, description=title)


@contextmanager
def counting(title: str) -> Iterator[Callable[[int, int], None]]:
    """A progress bar for work that tells how many of its steps are done, and of how many."""
    with progress_bars() as bars:
        bar = bars.add_task(title, total=None)
        yield lambda done, total: bars.update(bar, completed=done, total=total or None)


def _printable(text: str) -> str:
    """A file name or a tag may hold escape codes, which a terminal would obey."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)
