"""What a worker does for the objects that outside products sent about a received study."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from sqlmodel import Session, col, select

from candidscan.data.errors import UnreadableError
from candidscan.data.readers.dicom import header
from candidscan.data.readers.dicom.own_grid import PlacedMask
from candidscan.data.readers.files import InputFile
from candidscan.inference.fusion.answer import Region, StudyResult
from candidscan.inference.registration.volume import placement
from candidscan.service.intake.fused import ShadowAnswer
from candidscan.service.intake.results import served_result
from candidscan.service.jobs.jobs import TryLaterError
from candidscan.service.products.answers import answer_of, best_first, is_stored, latest_of
from candidscan.service.products.corrections import still_holding
from candidscan.service.products.outlines import (
    ImagesLackingError,
    Masks,
    Reading,
    Target,
    onto_scan,
    read_outlines,
)
from candidscan.service.products.register import model_name, note_version
from candidscan.service.products.reports import read_report
from candidscan.service.products.statements import (
    Kind,
    NotUnderstoodError,
    Statement,
    kind_of,
    with_provenance,
)
from candidscan.service.products.waiting import FILE, folder_of
from candidscan.service.records import Records
from candidscan.service.storage.product_tables import Product, ProductObject
from candidscan.service.storage.queue_tables import Job, ReceivedSeries, ReceivedStudy
from candidscan.service.storage.scans import DamagedScanError, pack_arrays
from candidscan.service.storage.tables import StoredResult

NOT_USED = "Its {} was not used, since {}."
FILE_GONE = "its file is no longer in the spool; send it again"
FOREIGN = "an account sent it that did not send the study"
CUT_SHORT = "the DICOM file is cut short"
CASE_CHANGED = "Its case changed while a product's objects were read."


def read_objects(records: Records, run: Job) -> None:
    """Read the objects that wait, and store each product's answer if that has changed."""
    with records.database.session() as session:
        study = session.get_one(ReceivedStudy, run.study_id)
        served = served_result(session, study.case_id or "")
        own = select(ProductObject).where(ProductObject.study_id == study.id)
        objects = session.exec(own.order_by(col(ProductObject.arrived_at))).all()
        products = {each.name: each for each in session.exec(select(Product))}
        of_study = select(ReceivedSeries).where(ReceivedSeries.study_id == study.id)
        parts = session.exec(of_study).all()
    if study.case_id is None:
        records.jobs.finish(run)
        return
    served = served or records.results.update(study.case_id)  # a case of an earlier release
    loaded = records.results.load(served)
    scan_ids = [each.scan_id for each in records.results.series_of(served)]
    targets = _targets(records, loaded, scan_ids, parts)

    waiting = [each for each in objects if each.waits_until]
    fresh: dict[str, Reading] = {}
    for sent in waiting:
        records.jobs.check(run)
        if reading := _read(records, sent, products[sent.product], study, targets):
            fresh[sent.id] = reading
    repeats = _repeats(objects)
    fresh = {key: each for key, each in fresh.items() if key not in repeats}
    read = [each for each in objects if each.statement and each.id not in repeats]
    answers = {
        version: answer
        for version, own_objects in _by_version(read).items()
        if (answer := _answer(records, model_name(*version), own_objects, fresh, served, loaded))
    }

    with records.jobs.finishing(run, alone=True) as session:
        current = served_result(session, served.case_id)
        if current is None or current.id != served.id:
            raise TryLaterError(CASE_CHANGED)
        for sent in waiting:
            _store(records, session, sent, fresh.get(sent.id), is_repeat=sent.id in repeats)
        for version, answer in answers.items():
            note_version(session, *version)
            records.results.add_shadow(session, served, answer)
    records.jobs.sweep_spool()


def copy_outlines(
    records: Records, replaced: Collection[ReceivedSeries], new: Collection[ReceivedSeries]
) -> dict[str, str]:
    """Copy products' outlines from scans that late images replace. Return each one's new scan."""
    successors = {part.series_hash: min(part.frame_hashes) for part in new if part.frame_hashes}
    following = {
        scan_id: successors[part.series_hash]
        for part in replaced
        for scan_id in part.frame_hashes
        if part.series_hash in successors
    }
    if not following:
        return {}
    query = select(ProductObject).where(col(ProductObject.scan_id).in_(following))
    with records.database.session() as session:
        objects = session.exec(query.where(col(ProductObject.waits_until).is_(None))).all()
    moved = {}
    for sent in objects:
        assert sent.scan_id
        with suppress(DamagedScanError):  # its answer stays, but cannot be drawn
            old, scan = map(records.scans.load, (sent.scan_id, following[sent.scan_id]))
            if scan.grid:
                masks = {
                    region: onto_scan(PlacedMask(mask, placement(old)), scan)
                    for region, mask in _stored_masks(records, sent).items()
                }
                _keep_masks(records, following[sent.scan_id], sent, masks)
                moved[sent.id] = following[sent.scan_id]
    return moved


def _targets(
    records: Records, study: StudyResult, scan_ids: Sequence[str], parts: Collection[ReceivedSeries]
) -> list[Target]:
    """Return the series on which an outline may lie, the best first."""
    no_frame, targets = records.hashes.of("frame", ""), []
    for index in best_first(study):
        scan_id, series = scan_ids[index], study.series[index]
        own = {p.series_hash: p.frame_hashes[scan_id] for p in parts if scan_id in p.frame_hashes}
        frame = next((each for each in own.values() if each != no_frame), None)
        targets.append(Target(scan_id, series.scan, series.analysis.sequence, own.keys(), frame))
    return targets


def _read(
    records: Records,
    sent: ProductObject,
    product: Product,
    study: ReceivedStudy,
    targets: Sequence[Target],
) -> Reading | None:
    """Read an object, and note on its row what it says or why it gives nothing."""
    kind = None
    try:
        if sent.sender_id not in (None, study.source):
            raise NotUnderstoodError(FOREIGN)
        if FILE not in records.spool.names(folder_of(sent)):
            raise NotUnderstoodError(FILE_GONE)
        file = InputFile.from_bytes("", records.spool.read(folder_of(sent), FILE))
        with header.damage_named(""):
            start = header.read_dataset(file, pixels=False)
            kind = kind_of(start)
            header.decoded_size("", start)
            dataset = header.read_dataset(file, pixels=True)
            if header.ends_early(dataset):
                raise NotUnderstoodError(CUT_SHORT)
            if kind is Kind.SR:
                reading = Reading(read_report(dataset, product.lesion_names))
            else:
                reading = read_outlines(dataset, product.lesion_names, targets, records.hashes)
            statement = with_provenance(reading.statement, dataset, records.hashes)
    except UnreadableError as error:
        if sent.statement is None:
            sent.problem = NOT_USED.format(kind or "object", error.cause)
        if not isinstance(error, ImagesLackingError):
            sent.waits_until = None
        return None
    sent.statement, sent.scan_id = statement.model_dump(mode="json"), reading.scan_id
    sent.problem, sent.waits_until = "", None if reading.is_final else sent.waits_until
    return replace(reading, statement=statement)


def _repeats(objects: Sequence[ProductObject]) -> set[str]:
    """Return the IDs of the objects that only came again. Those undo no correction."""
    seen, repeats = set(), set()
    for each in objects:
        if each.statement:
            content = each.product, Statement.model_validate(each.statement)
            repeats |= {each.id} if content in seen else set()
            seen.add(content)
    return repeats


def _by_version(objects: Sequence[ProductObject]) -> dict[tuple[str, str], list[ProductObject]]:
    """Group by product and version.

    A report goes with the SEG that it rests on, and what states no version with the latest one.
    """
    statements = {each.id: Statement.model_validate(each.statement) for each in objects}
    groups = defaultdict(list)
    for sent in objects:
        own = statements[sent.id]
        others = [each for each in reversed(objects) if each.product == sent.product]
        sources = [statements[each.id] for each in others if each.instance_hash in own.refers_to]
        ranked = (*sources, own, *(statements[each.id] for each in others))
        version = next((each.version for each in ranked if each.version), "")
        groups[sent.product, version].append(sent)
    return groups


def _answer(
    records: Records,
    model: str,
    objects: Sequence[ProductObject],
    fresh: Mapping[str, Reading],
    served: StoredResult,
    loaded: StudyResult,
) -> ShadowAnswer | None:
    """Return the answer of one version's objects, or None if the stored one still stands."""
    results = records.results
    latest = latest_of(results, served.case_id, model)
    is_drawable = latest and set(latest.analysis_ids) <= set(served.analysis_ids)
    if is_drawable and not any(each.id in fresh for each in objects):
        return None
    readings = [fresh.get(each.id) or _stored_reading(records, each) for each in objects]
    scan_ids = [each.scan_id for each in results.series_of(served)]
    answer = answer_of(model, still_holding(readings), loaded, scan_ids)
    return None if latest and is_drawable and is_stored(results, latest, answer) else answer


def _stored_reading(records: Records, sent: ProductObject) -> Reading:
    statement = Statement.model_validate(sent.statement)
    with suppress(DamagedScanError):
        return Reading(statement, sent.scan_id, _stored_masks(records, sent))
    return Reading(statement)


def _stored_masks(records: Records, sent: ProductObject) -> Masks:
    arrays = records.scans.result_outlines(sent.scan_id, sent.id) if sent.scan_id else {}
    return {Region[name]: mask for name, mask in arrays.items()}


def _keep_masks(records: Records, scan_id: str, sent: ProductObject, masks: Masks) -> None:
    packed = pack_arrays({region.name: mask for region, mask in masks.items()})
    records.scans.add_result_outlines(scan_id, sent.id, packed)


def _store(
    records: Records,
    session: Session,
    sent: ProductObject,
    reading: Reading | None,
    *,
    is_repeat: bool,
) -> None:
    row = session.get(ProductObject, sent.id)
    if row is None or row.waits_until is None:  # its product was removed, or its time ran out
        raise TryLaterError(CASE_CHANGED)
    if is_repeat:
        session.delete(row)
        return
    if reading and reading.scan_id:
        _keep_masks(records, reading.scan_id, sent, reading.masks)
    session.merge(sent)
