"""What the labels of a reference and of its predictions mean, however they are spelled."""

import re
from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches

from candidscan.bench.scoring.inputs.sources import IMAGE_SUFFIX
from candidscan.data.errors import UnreadableError
from candidscan.data.tables.cells import (
    may_be_no_lesion,
    means_no_tumour,
    names_a_lesion,
    sets_aside,
)
from candidscan.data.tables.manifest import Case
from candidscan.data.tables.table import FLAGS, Row, column_name
from candidscan.data.vocabulary import TUMOUR_TYPES, Label

YES = {"yes", "true", "positive", "pos", "present"}
ADVICE = (
    "name each label that means no tumour in --negative, or put none there if all others are "
    "lesions"
)


def _key(label: str) -> str:
    key = re.sub(r"^(_?\d+)[.,]0+$", r"\1", column_name(label))
    key = re.sub(r"^(brain_?)?tumou?rs?$", Label.TUMOUR, key)
    return re.sub(rf"^({'|'.join(TUMOUR_TYPES)})_?tumou?r$", r"\1", key)


class Vocabulary:
    """Gives each label one name: `none`, `tumour` for a bare yes, or the reference's spelling."""

    def __init__(
        self, reference: Iterable[str], predicted: Iterable[str] = (), negative: Iterable[str] = ()
    ) -> None:
        self.negative = {_key(label) for label in negative}
        self._spelling = {_key(label): label for label in sorted(set(reference)) if label}
        self._keys = {*self._spelling, *map(_key, predicted)}
        numbers = {key for key in self._keys if re.fullmatch(r"_?\d+", key)}
        # Beside named types alone, a model's 0 and 1 may as well number those types.
        has_no = any(self._is_no(key) or key in numbers for key in self._spelling)
        self._is_binary = numbers <= {"0", "1"} and (has_no or len(self._spelling) < 2)
        self.classes = sorted({self.name(label) for label in self._spelling})
        """The reference's labels, by their names."""

    def name(self, label: str) -> str:
        """Return the one spelling of a reference label. A blank stays blank."""
        key = _key(label)
        if self._is_no(key) or (key == "0" and self._is_binary and self.negative <= {Label.NONE}):
            return str(Label.NONE)
        if self._is_yes(key):
            return str(Label.TUMOUR)
        return key if key in list(Label) else self._spelling.get(key, key)

    def predicted(self, label: str) -> str:
        """Return the one spelling of a predicted label.

        Where the reference has one kind of lesion, yes means that one.
        """
        name = self.name(label)
        is_bare_yes = name == Label.TUMOUR and self._is_yes(_key(label))
        return self.only_lesion or name if is_bare_yes else name

    @property
    def only_lesion(self) -> str | None:
        """The reference's label for a lesion, if it has exactly one."""
        lesions = [name for name in self.classes if name != Label.NONE]
        return lesions[0] if len(lesions) == 1 else None

    def is_certain(self, name: str) -> bool:
        """Whether a name surely is, or surely is not, a lesion."""
        if name != Label.NONE and self.is_suspect(name):
            return False
        if name == Label.NONE or self.negative or names_a_lesion(name):
            return True
        return name in self.classes and Label.NONE in self.classes

    def is_suspect(self, name: str) -> bool:
        """Whether a name's own words speak against a lesion, and nobody has vouched for it."""
        return sets_aside(name) or (Label.NONE not in self.negative and may_be_no_lesion(name))

    def check_negative(self, table: str) -> None:
        """Raises UnreadableError for a negative label that no table holds, which is a typo."""
        if absent := sorted(self.negative - self._keys - {Label.NONE}):
            cause = f"no label is {absent[0]!r}, as --negative says; its labels are "
            raise UnreadableError(table, cause + (listed(self._spelling.values()) or "blank"))

    def check_predicted(self, names: Collection[str], table: str) -> None:
        """Raises UnreadableError for a class that the reference lacks and that is not plain."""
        unanswered = [name for name in self.classes if name not in names]
        for name in sorted(set(names) - {*self.classes, *Label}):
            if not self.is_certain(name):
                cause = f"it names the class {name!r}, and the reference has "
                cause += f"{listed(self.classes) or 'no labels'}; use those, or {ADVICE}"
                raise UnreadableError(table, cause)
            alike = get_close_matches(name, unanswered, cutoff=0.88)
            if alike and not self.negative:
                cause = f"it names the class {name!r}, and the reference has {alike[0]!r}"
                raise UnreadableError(table, f"{cause}; spell them alike")

    def check_same_classes(self, names: Collection[str], table: str) -> None:
        """Raises UnreadableError where the model seems to number or spell its classes otherwise.

        One class beyond three or more that are all in use may merely have no case.
        """
        strays = sorted({*names} - {*self.classes})
        if strays and (strays[1:] or len(self.classes) < 3 or not {*self.classes} <= {*names}):
            cause = f"the model has the classes {listed(sorted(names))}, and the reference has "
            cause += f"{listed(self.classes)}; write them alike, or name the numbers in --class"
            raise UnreadableError(table, cause)

    def _is_no(self, key: str) -> bool:
        if key in self.negative:
            return True
        # Whoever names yes or 1 as the negative label has turned the pair around.
        return (means_no_tumour(key) or key == "false") and self.negative.isdisjoint(YES)

    def _is_yes(self, key: str) -> bool:
        return key in YES or (key == "1" and self._is_binary)


def with_named_labels(cases: Sequence[Case], vocabulary: Vocabulary) -> list[Case]:
    """The cases with `none` for each word that means no tumour, and one spelling for each class."""
    for case in cases:
        if IMAGE_SUFFIX.search(case.label):
            raise case.row.wrong("label", "a class; a column of outlines must be named mask")
    names = {label: vocabulary.name(label) for label in {case.label for case in cases}}
    return [
        case.with_cells(label=names[case.label]) if names[case.label] != case.label else case
        for case in cases
    ]


def labels_state_findings(
    cases: Sequence[Case], vocabulary: Vocabulary, predicted: Collection[str] = (), *, needed: bool
) -> bool:
    """Whether the labels tell lesions from none, or are only classes to tell apart.

    Raises UnreadableError where one of them may well mean no tumour, or the findings are `needed`.
    """
    _check_lesion_labels(cases, vocabulary, predicted, ADVICE)
    classes = vocabulary.classes
    deciding = _without_outline(cases) | ({*classes} & {*predicted} if classes[1:] else set())
    doubtful = sorted(name for name in deciding if not vocabulary.is_certain(name))
    if not doubtful:
        return True
    if needed or len(classes) < 3 or "0" in classes or any(map(vocabulary.is_certain, classes)):
        cause = f"no label is a known word for no tumour, and {listed(doubtful)} may be one"
        raise UnreadableError(str(cases[0].row.table), f"{cause}; {ADVICE}")
    return False


def are_plain_classes(cases: Sequence[Case], vocabulary: Vocabulary) -> bool:
    """Whether no label means no tumour, and some are not known as lesions, as `a` and `b`."""
    classes = vocabulary.classes
    if vocabulary.negative or Label.NONE in classes or any(map(sets_aside, classes)):
        return False
    return not all(map(vocabulary.is_certain, _without_outline(cases)))


def with_certain_labels(cases: Sequence[Case]) -> list[Case]:
    """Name the cases' labels for measuring our own pipeline.

    Raises UnreadableError if a label may mean no tumour.
    """
    vocabulary = Vocabulary(case.label for case in cases)
    cases = with_named_labels(cases, vocabulary)
    if doubtful := sorted(x for x in _without_outline(cases) if not vocabulary.is_certain(x)):
        cause = f"{listed(doubtful)} may mean a lesion or no tumour; write tumour or none"
        raise UnreadableError(str(cases[0].row.table), cause)
    _check_lesion_labels(cases, vocabulary, (), "write tumour or none")
    return cases


def _check_lesion_labels(
    cases: Sequence[Case], vocabulary: Vocabulary, predicted: Collection[str], advice: str
) -> None:
    """Raise UnreadableError for a label that would count as a lesion, and may not be one.

    Any word can name a class. But where most are known diagnoses, an unknown word needs an outline
    or the model's own use of it to show that it is one more.
    """
    classes, unproven = vocabulary.classes, _without_outline(cases) - {*predicted}
    has_none = Label.NONE in classes
    known = {name for name in classes if any(map(names_a_lesion, [name, *name.split()]))}
    are_known = [case.label in known for case in cases if case.label not in ("", Label.NONE)]
    among_diagnoses = has_none and not vocabulary.negative and 2 * sum(are_known) > len(are_known)
    types = [name for name in TUMOUR_TYPES if name in classes]
    for name, case in {case.label: case for case in reversed(cases)}.items():
        if name in ("", *Label):
            continue
        if sets_aside(name):
            raise case.row.wrong("label", "a class; make it blank to leave the case out")
        is_stray = among_diagnoses and name in unproven and name not in known
        if is_stray or (vocabulary.is_suspect(name) and (has_none or name not in unproven)):
            wanted = f"surely a lesion; correct it, make it blank to leave it out, or {advice}"
            raise case.row.wrong("label", wanted)
        alike = get_close_matches(name, types, cutoff=0.88) if name.isalpha() else []
        if alike and name not in predicted:
            raise case.row.wrong("label", f"spelled as “{alike[0]}” is; spell them alike")


def check_findings(cases: Sequence[Case]) -> None:
    """Raise UnreadableError for a reference whose `finding` says the opposite of its label."""
    for case in cases:
        if case.label and case.row.word("finding") in FLAGS:
            check_finding(case.row, case.label)


def check_finding(row: Row, label: str) -> None:
    """Raise UnreadableError if the row's `finding` says the opposite of this label."""
    if label and row.flag("finding") == (label == Label.NONE):
        cause = f"finding is {row.text('finding')!r} and the label is {label!r}"
        raise UnreadableError(str(row.table), f"line {row.line} contradicts itself: {cause}")


def _without_outline(cases: Sequence[Case]) -> set[str]:
    """The labels that alone say whether their case has a lesion."""
    bare = (case for case in cases if not case.mask and case.text("lesions") in ("", "[]"))
    return {case.label for case in bare} - {""}


def listed(names: Iterable[object], most: int = 12) -> str:
    """The first names in quotes, and how many more there are."""
    quoted = [f"“{str(name)[:60]}”" for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most:,} more" if quoted[most:] else "")
