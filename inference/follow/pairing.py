"""Which series of two studies to compare."""

from collections.abc import Sequence as Series

from candidscan.data.vocabulary import Sequence
from candidscan.inference.analysis import Analysis
from candidscan.inference.series_choice import SeriesChoice

PREFERRED = (Sequence.T1C, Sequence.FLAIR, Sequence.T2, Sequence.T1)


def best_of_each_sequence(series: Series[Analysis]) -> dict[Sequence, int]:
    """Indices into `series`, among those with an answer."""
    choice = SeriesChoice.of(series)
    best: dict[Sequence, int] = {}
    for index in (*choice.best, *sorted(choice.others, key=lambda i: -series[i].facts.slices)):
        best.setdefault(series[index].sequence, index)
    return best


def shared_series(
    earlier: Series[Analysis], later: Series[Analysis]
) -> dict[Sequence, tuple[int, int]]:
    """The indices of the best pair in each sequence that both studies have.

    Sequences on which a lesion is marked come first, and among them contrast T1, then FLAIR.
    """
    one, other = best_of_each_sequence(earlier), best_of_each_sequence(later)
    order = dict.fromkeys((*PREFERRED, *one))
    pairs = [(each, (one[each], other[each])) for each in order if each in one and each in other]
    pairs.sort(key=lambda pair: not (earlier[pair[1][0]].finding or later[pair[1][1]].finding))
    return dict(pairs)
