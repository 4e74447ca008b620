"""Which column holds the score of which class, and the score of the class that is left out."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from candidscan.bench.scoring.inputs.labels import Vocabulary, listed
from candidscan.data.errors import UnreadableError
from candidscan.data.tables.table import Row
from candidscan.data.vocabulary import Label

SCORE_PREFIX = "p_"
SCORE_WORD = r"(?:p|probs?|proba|probability|score|conf|confidence)"
# Rounded scores can add up to a little more or less than 1.
ROUNDING = 0.02


def class_in(column: str) -> str | None:
    """The class that a heading such as `p_glioma`, `prob_glioma` or `glioma_score` would score."""
    found = re.fullmatch(rf"{SCORE_WORD}_(.+)|(.+)_{SCORE_WORD}", column)
    return found[1] or found[2] if found else None


@dataclass(frozen=True)
class ScoreColumns:
    classes: Mapping[str, str]
    """By column."""
    expected: tuple[str, ...]
    """The classes that need a score."""

    @classmethod
    def of(cls, columns: Iterable[str], vocabulary: Vocabulary) -> Self:
        """Find the columns of scores.

        These are all `p_` columns, or without any, those of other usual names that name a known
        class.
        """
        named = {name: vocabulary.predicted(own) for name in columns if (own := class_in(name))}
        classes = {name: own for name, own in named.items() if name.startswith(SCORE_PREFIX)}
        known = {*vocabulary.classes, *Label}
        classes = classes or {name: own for name, own in named.items() if own in known}
        if set(classes.values()) - {Label.NONE} == {Label.TUMOUR} and vocabulary.only_lesion:
            renamed = {str(Label.TUMOUR): vocabulary.only_lesion}
            classes = {name: renamed.get(own, own) for name, own in classes.items()}
        return cls(classes, tuple(vocabulary.classes or [str(Label.NONE)]))

    def filled(self, rows: Sequence[Row], vocabulary: Vocabulary) -> dict[str, str]:
        """The `classes` that have scores. Raises UnreadableError for one that is no known class."""
        filled = {
            column: name
            for column, name in self.classes.items()
            if any(row.share(column) is not None for row in rows)
        }
        for column, name in filled.items():
            if name not in vocabulary.classes and not vocabulary.is_certain(name):
                cause = f"the column {column} scores no class of the reference; name it "
                wanted = " or ".join(
                    SCORE_PREFIX + each for each in vocabulary.classes[:6] or Label
                )
                raise UnreadableError(str(rows[0].table), f"{cause}{wanted}, or remove it")
        return filled

    def read(self, row: Row) -> dict[str, float]:
        """The scores that are not blank, by class. Several labels for no tumour add up."""
        scores: dict[str, float] = {}
        for column, name in self.classes.items():
            share = row.share(column)
            if share is None:
                continue
            if name in scores and (name != Label.NONE or scores[name] + share > 1 + ROUNDING):
                same = (each for each, own in self.classes.items() if own == name)
                raise UnreadableError(str(row.table), f"{listed(same)} all score {name}; keep one")
            scores[name] = min(scores.get(name, 0) + share, 1)
        return scores

    def left_out(self, row: Row, scores: Mapping[str, float], *, decides: bool) -> dict[str, float]:
        """The one class without a score, with what the others leave of 1; else nothing.

        Where the scores decide the label, raises UnreadableError if they cannot.
        """
        if not scores:
            return {}
        rest, scored = 1 - sum(scores.values()), set(scores)
        lacking = [name for name in self.expected if name not in scored]
        if scored != {Label.NONE} and Label.TUMOUR in lacking:
            lacking.remove(Label.TUMOUR)
        if scored == {Label.NONE} and len(lacking) != 1:
            lacking = [str(Label.TUMOUR)]
        elif scored == {Label.TUMOUR} or (len(scored) == 1 and not lacking):
            lacking = [str(Label.NONE)]
        is_whole = abs(rest) <= ROUNDING
        if len(lacking) == 1 and rest >= -ROUNDING:
            # Scores of other classes that add up to 1 leave no class out: the model lacks this one.
            has_others = len(scored) > 1 and not scored <= set(self.expected)
            return {} if is_whole and has_others else {lacking[0]: max(rest, 0)}
        if (
            decides
            and not is_whole
            and (lacking or (rest > max(scores.values()) and Label.NONE not in scored))
        ):
            wanted = listed(SCORE_PREFIX + name for name in lacking) or "the other classes' scores"
            cause = (
                f"line {row.line}: the scores in {listed(self.classes)} add up to {1 - rest:.2f}"
            )
            raise UnreadableError(str(row.table), f"{cause}; add {wanted}, or a label column")
        return {}
