"""An answer that an admin gives in a product's name, for a product that writes no DICOM."""

from contextlib import suppress
from dataclasses import dataclass

from candidscan.data.errors import UnreadableError
from candidscan.data.readers.dicom import header
from candidscan.data.readers.files import InputFile
from candidscan.data.readers.outline_files import (
    RESAMPLED,
    EmptyOutlineError,
    PlacedOutline,
    read_outline_file,
)
from candidscan.data.tables.cells import means_no_tumour
from candidscan.data.vocabulary import Label, Sequence
from candidscan.inference.fusion.answer import Region, StudyResult, Volumes
from candidscan.service.accounts.user import User
from candidscan.service.errors import ConflictError, SiteError
from candidscan.service.intake.results import served_result
from candidscan.service.products import terms
from candidscan.service.products.answers import answer_of, best_first, is_stored, latest_of
from candidscan.service.products.outlines import Reading, lesion_parts, volume_ml
from candidscan.service.products.register import model_name, note_version, watched
from candidscan.service.products.statements import Kind, Statement, is_plain_version
from candidscan.service.records import Records
from candidscan.service.storage.audit_log import note
from candidscan.service.storage.tables import StoredCase, StoredResult
from candidscan.service.vocabulary import Role

BAD_VERSION = "A version has up to 40 letters, digits and plain signs, and is no UID."
BAD_LABEL = f"The label names no tumour. Give one of {', '.join(Label)}."
CASE_CHANGED = "The case changed meanwhile. Send the answer again."


@dataclass(frozen=True)
class PostedAnswer:
    model: str
    """A registered product's name, and optionally a space and its version."""
    finding: bool
    label: str = ""
    mask: InputFile | None = None
    series: int | None = None
    """The index of the mask's series. None is the best one on whose grid it lies."""


def post_answer(
    records: Records, admin: User, served: StoredResult, posted: PostedAnswer
) -> StoredResult:
    """Store a product's answer beside a served result, unless it is that product's latest already.

    Raises PermissionError for anyone but an admin, and SiteError for an answer that is unfit.
    """
    admin.require(Role.ADMIN)
    name, _, version = " ".join(posted.model.split()).partition(" ")
    with records.database.session() as session:
        product = watched(session, name)
    if not is_plain_version(version):
        raise SiteError(BAD_VERSION)
    results, model = records.results, model_name(product.name, version)
    study, scan_ids = results.load(served), [each.scan_id for each in results.series_of(served)]
    reading = _reading(posted, product.lesion_names, study, scan_ids)
    answer = answer_of(model, [reading], study, scan_ids)
    latest = latest_of(results, served.case_id, model)
    if latest and is_stored(results, latest, answer):
        return latest
    with records.database.writing(served.case_id, product.name) as session:
        current = served_result(session, served.case_id)
        if current is None or current.id != served.id:
            raise ConflictError(CASE_CHANGED)
        note_version(session, product.name, version)
        code = session.get_one(StoredCase, served.case_id).code
        note(session, admin, "gave a product's answer", f"case {code}, {model}")
        return results.add_shadow(session, served, answer)


def _reading(
    posted: PostedAnswer, lesion_names: list[str], study: StudyResult, scan_ids: list[str]
) -> Reading:
    statement = Statement(kind=Kind.SEG, finding=posted.finding, label=_label(posted))
    if posted.mask is None:
        return Reading(statement)
    placed = _placed(posted.mask, _segments(posted.mask, lesion_names), posted.series, study)
    if bool(placed) != posted.finding:
        state = "marks a lesion" if placed else "is empty"
        raise SiteError(f"The mask {state}, which contradicts the finding.")
    if placed is None:
        return Reading(statement.model_copy(update={"volumes_ml": Volumes(core=0, whole=0)}))
    index, outline = placed
    series = study.series[index]
    # Nothing says what several labels stand for, so together they are the whole abnormality.
    is_core = outline.label_count == 1 and series.analysis.sequence is Sequence.T1C
    region, ml = Region.CORE if is_core else Region.AROUND, volume_ml(outline.mask, series.scan)
    volumes = Volumes(core=ml if is_core else None, whole=ml)
    measured = statement.model_copy(update={"volumes_ml": volumes, "warnings": outline.notes})
    return Reading(measured, scan_ids[index], {region: outline.mask})


def _label(posted: PostedAnswer) -> Label:
    if not posted.label.strip():
        return Label.TUMOUR if posted.finding else Label.NONE
    label = Label.NONE if means_no_tumour(posted.label) else terms.label_of([posted.label])
    if label is Label.TUMOUR and not terms.structure_of(posted.label, "", "", ()).is_lesion:
        raise SiteError(BAD_LABEL)
    if (label is Label.NONE) == posted.finding:
        raise SiteError(f"The label {label} contradicts the finding.")
    return label


def _segments(file: InputFile, lesion_names: list[str]) -> list[int]:
    """Return those of a SEG that are named as lesions. Any fault is named when it is placed."""
    if header.looks_like_dicom(file.head()):
        with suppress(UnreadableError), header.damage_named(""):
            return lesion_parts(header.read_dataset(file, pixels=False), lesion_names)
    return []


def _placed(
    file: InputFile, segments: list[int], wanted: int | None, study: StudyResult
) -> tuple[int, PlacedOutline] | None:
    """Lay a mask on the best series whose grid it has, or else resample it. None if it is empty."""
    if wanted is not None and wanted >= len(study.series):
        raise SiteError(f"The case's series count from 0 to {len(study.series) - 1}.")
    resampled, causes = [], []
    for index in best_first(study) if wanted is None else [wanted]:
        try:
            outline = read_outline_file(file, study.series[index].scan, segments)
        except EmptyOutlineError:
            return None
        except UnreadableError as error:
            causes.append(error.cause)
            continue
        if RESAMPLED not in outline.notes:
            return index, outline
        resampled.append((index, outline))
    if not resampled:
        raise SiteError(f"The mask cannot be used, since {causes[0].rstrip('?')}.")
    return resampled[0]
