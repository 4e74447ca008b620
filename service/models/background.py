"""What a worker does in the background: answers in shadow, and measuring a new model.

All of it runs in a child process, and waits while this worker has a study to answer.
"""

import time
from collections.abc import Callable
from datetime import timedelta
from functools import partial

from sqlmodel import col

from candidscan.data.errors import UnreadableError
from candidscan.data.readers.files import InputFile
from candidscan.inference.analysis import Result
from candidscan.models.bundle import BundleError
from candidscan.models.lineup import SiteModel, State
from candidscan.service.errors import SiteError
from candidscan.service.intake.admission import now_and_then
from candidscan.service.intake.results import results_of, served_result
from candidscan.service.models.catalog import stored_cases_for, subject_of
from candidscan.service.models.process import LOOK_SECONDS, run_confined
from candidscan.service.models.shadow_task import answer_in_shadow
from candidscan.service.models.tasks import measure_model
from candidscan.service.models.upload import CASES, ModelUpload, scratch_folder
from candidscan.service.records import Records
from candidscan.service.storage.queue_tables import Job
from candidscan.service.storage.tables import StoredCase
from candidscan.service.vocabulary import REVIEWABLE

WHILE_ARRIVING = timedelta(seconds=2)
TURN_SECONDS = 10
"""After so long a run over stored cases goes to the back of the queue, behind any new studies."""


def answer_new_case(records: Records, run: Job) -> None:
    """Store one shadow model's answer about a case that has just been given a result."""
    short_name, case_id = subject_of(run)
    with records.database.session() as session:
        case = session.get(StoredCase, case_id)
    if case and case.arriving:
        records.jobs.go_on_later(run, WHILE_ARRIVING)
        return
    if model := _running(records, short_name):
        _answer(records, run, model, case_id, needs_consent=False)
    records.jobs.finish(run)


def answer_stored_cases(records: Records, run: Job) -> None:
    """Go through the cases that were given for review, by their IDs, for one turn."""
    (short_name, case_id), deadline = subject_of(run), time.monotonic() + TURN_SECONDS
    while model := _running(records, short_name):
        left = stored_cases_for(model, after=case_id).order_by(col(StoredCase.id))
        with records.database.session() as session:
            following = session.exec(left.limit(1)).first()
        if following is None:
            break
        case_id = following
        _answer(records, run, model, case_id, needs_consent=True)
        if time.monotonic() > deadline:
            run.subject = f"{short_name}/{case_id}"
            records.jobs.go_on_later(run)
            return
    records.jobs.finish(run)


def add_uploaded_model(records: Records, run: Job) -> None:
    """Check and measure the network that an admin has uploaded, and take it in."""
    upload, admin = ModelUpload.spooled(records.spool, run.id)
    report = now_and_then(partial(records.jobs.report, run))

    def progress(done: int, total: int) -> None:
        run.slices_done, run.slices = done, total
        report()

    cases = InputFile.from_bytes(CASES, records.spool.read(run.id, CASES))  # so that it pickles
    described = upload.read_description()
    with scratch_folder() as folder:
        network = upload.write_network(folder / "network")
        places = (network, records.models.registry.bundles, folder / "measured")
        try:
            task = partial(measure_model, *places, described, cases)
            is_free = _when_free(records, run)
            bundle = run_confined(task, records.model_limits, progress=progress, may_go_on=is_free)
        except UnreadableError as error:
            raise SiteError(f"{error}.") from error
        except BundleError as error:
            raise SiteError(f"The network cannot be used: {error}") from error
        records.jobs.check(run)
        records.models.take_in(admin, bundle)
    records.jobs.finish(run)


def _running(records: Records, short_name: str) -> SiteModel | None:
    model = records.models.registry.lineup().find(short_name)
    return model if model and model.state is not State.RETIRED else None


def _answer(
    records: Records, run: Job, model: SiteModel, case_id: str, *, needs_consent: bool
) -> None:
    """Store a model's answer about a case, if it still lacks one. If it fails, it is set aside."""
    is_free, results, card = _when_free(records, run), records.results, model.card
    assert card
    _wait_until(is_free)
    with records.database.session() as session:
        served = served_result(session, case_id)
        every = results_of(session, case_id, with_shadows=True)
    answered = [each.analysis_ids for each in every if each.model == model.short_name]
    if served is None or served.analysis_ids in answered:
        return
    try:
        loaded = map(records.analyses.result_of, results.series_of(served))
        series = [Result(each.analysis, each.scan) for each in loaded]
    except SiteError:  # deleted meanwhile, or damaged, which `doctor` says
        return
    limits = records.model_limits.for_study(sum(each.scan.voxels.size for each in series))
    bundles, missing = records.models.registry.bundles, served.answer.missing
    task = partial(answer_in_shadow, bundles, model.folder, card.key, series, missing)
    try:
        answer = run_confined(task, limits, may_go_on=is_free)
    except BundleError as error:
        records.models.set_aside(model.short_name, str(error))
        return
    if answer is None:
        return
    _wait_until(is_free)  # writers take turns, so even storing could delay a serving answer
    records.analyses.keep_shadow_card(card)
    with records.jobs.storing(run, case_id) as session:
        case, latest = session.get(StoredCase, case_id), served_result(session, case_id)
        is_allowed = case is not None and (case.consent in REVIEWABLE or not needs_consent)
        if is_allowed and latest and latest.id == served.id:  # a newer one has its own job
            results.add_shadow(session, served, answer)


def _wait_until(is_free: Callable[[], bool]) -> None:
    while not is_free():
        time.sleep(LOOK_SECONDS)


def _when_free(records: Records, run: Job) -> Callable[[], bool]:
    check = now_and_then(partial(records.jobs.check, run))

    def is_free() -> bool:
        check()
        return not records.answering

    return is_free
