"""A site's models as an admin manages them. Nothing here runs one: that is left to a worker."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from sqlmodel import Session, col, func, select
from sqlmodel.sql.expression import SelectOfScalar

from candidscan.data.readers.files import InputFile
from candidscan.inference.analysis import Verdict
from candidscan.models.bundle import Bundle, BundleError
from candidscan.models.card import ModelCard
from candidscan.models.lineup import Lineup, SiteModel, State
from candidscan.models.registry import Registry
from candidscan.service.accounts.user import OPERATOR, User
from candidscan.service.errors import AlreadyDoneError, SiteError
from candidscan.service.jobs.jobs import Jobs
from candidscan.service.jobs.spool import Spool
from candidscan.service.models.upload import ModelUpload
from candidscan.service.products.register import Products
from candidscan.service.storage.audit_log import note
from candidscan.service.storage.database import Database
from candidscan.service.storage.queue_tables import Job
from candidscan.service.storage.tables import (
    Cause,
    StoredAnalysis,
    StoredCard,
    StoredCase,
    StoredResult,
)
from candidscan.service.vocabulary import OPEN_JOB, REVIEWABLE, JobKind, QueueName, Role

MODELS = "models"
"""The lock that every change to the registry holds."""
LOG = logging.getLogger("candidscan.models")


class Models:
    """Each change is logged, and returns what it has led to as a sentence or two.

    A model is named as `Lineup.named` takes it. The changes raise SiteError if they cannot be
    made, and PermissionError for anyone but an admin.
    """

    def __init__(self, database: Database, registry: Registry, jobs: Jobs, spool: Spool) -> None:
        self._database, self._jobs, self._spool = database, jobs, spool
        self.registry = registry

    def all(self, admin: User) -> list[SiteModel]:
        """Return those that serve, then those in shadow, then the rest, each from the newest."""
        admin.require(Role.ADMIN)
        newest_first = self.registry.lineup().models[::-1]
        return sorted(newest_first, key=lambda each: list(State).index(each.state))

    def add(
        self,
        admin: User,
        network: InputFile,
        description: InputFile,
        cases: InputFile,
        weights: InputFile | None = None,
    ) -> Job:
        """Queue a job that checks and measures a network, and then takes it in.

        The files are those of a `ModelUpload`.
        """
        admin.require(Role.ADMIN)
        upload = ModelUpload(network, description, cases, weights)
        name = upload.checked_name()
        self.check_name(name)
        job = _job(JobKind.NEW_MODEL, name, admin)
        try:
            upload.spool(self._spool, job.id, admin)
            with self._jobs.writing(MODELS) as session:
                if session.exec(_open_jobs(JobKind.NEW_MODEL, name)).first():
                    raise AlreadyDoneError(f"{name} is being added already.")
                self._jobs.add(session, job)
        except BaseException:
            self._spool.empty(job.id)
            raise
        return job

    def check_name(self, name: str) -> None:
        """Raise SiteError if a new model cannot take this name."""
        if name in map(str.lower, Products(self._database).names()):
            raise SiteError(f"The name {name} belongs to an outside product.")

    def additions(self, admin: User) -> list[Job]:
        """Return the jobs of `add` that are on record, newest first. `subject` is the name."""
        admin.require(Role.ADMIN)
        query = select(Job).where(Job.kind == JobKind.NEW_MODEL)
        with self._database.session() as session:
            return list(session.exec(query.order_by(col(Job.created_at).desc())))

    def take_in(self, admin: User, bundle: Bundle) -> str:
        """Copy in a measured or fine-tuned bundle. It serves only what no model covers."""
        with self._changing(admin) as (session, _):
            _refuse_namesake(session, bundle.card)
            model = self.registry.add(bundle)
            note(session, admin, "added a model", model.short_name)
        return model.summary

    def promote(self, admin: User, name: str) -> str:
        """Let a model serve all its sequences, from the next scan on."""
        with self._changing(admin) as (session, before):
            model = _usable(before.named(name))
            if model.serves == model.sequences:
                raise AlreadyDoneError(f"{model.short_name} serves already.")
            self.registry.promote(model)
            note(session, admin, "promoted", model.short_name)
            return self._outcome(model, before)

    def promote_candidate(self, admin: User, bundle: Bundle, *, is_forced: bool) -> str:
        """Let a fine-tuned bundle take the tumour model's place. Added models keep theirs."""
        with self._changing(admin) as (session, before):
            was_here = before.find(bundle.card.short_name)
            model = self.registry.add(bundle)
            self.registry.change(model, shadow=was_here.standing.shadow if was_here else ())
            self.registry.promote(self.registry.lineup().at(model.folder), ahead_of_added=False)
            action = "promoted, against the comparison" if is_forced else "promoted"
            note(session, admin, action, model.short_name)
            return self._outcome(model, before)

    def roll_back(self, admin: User, name: str | None = None) -> str:
        """Undo the latest promotion, or with a name, all by which that model serves."""
        with self._changing(admin) as (session, before):
            if name is None:
                model = _latest_promoted(before)
                self.registry.change(model, claims=model.standing.claims[:-1])
            else:
                model = before.named(name, prefer=lambda each: bool(each.serves))
                if not model.can_roll_back:
                    raise AlreadyDoneError(f"{model.short_name} has not been promoted.")
                self.registry.change(model, claims=())
            note(session, admin, "rolled back", model.short_name)
            return self._outcome(model, before)

    def shadow(self, admin: User, name: str) -> str:
        """Let a retired model run in shadow."""
        with self._changing(admin) as (session, before):
            model = _usable(before.named(name, prefer=lambda each: each.state is State.RETIRED))
            if len(model.serves) + len(model.shadows) == len(model.sequences):
                raise AlreadyDoneError(f"Nothing has changed: {model.summary}")
            self.registry.change(model, shadow=model.sequences)
            note(session, admin, "put a model in shadow", model.short_name)
            return self._outcome(model, before)

    def retire(self, admin: User, name: str) -> str:
        """Stop running a model in shadow. Its files stay, so it can come back."""
        with self._changing(admin) as (session, before):
            model = before.named(name, prefer=lambda each: bool(each.shadows))
            if not model.shadows:
                raise AlreadyDoneError(f"{model.short_name} does not run in shadow.")
            self.registry.change(model, shadow=())
            note(session, admin, "retired a model", model.short_name)
            return self._outcome(model, before)

    def resume(self, admin: User, name: str) -> str:
        """Put a model that was set aside back as it was."""
        with self._changing(admin) as (session, before):
            model = before.named(name, prefer=lambda each: bool(each.problem))
            if not model.problem:
                raise AlreadyDoneError(f"{model.short_name} is not set aside.")
            if model.bundle is None:
                raise SiteError(f"{model.summary} Restore {model.folder}, or remove the model.")
            self.registry.change(model, problem="")
            note(session, admin, "put a model back", model.short_name)
            return self._outcome(model, before)

    def remove(self, admin: User, name: str) -> str:
        """Delete a model's files. Its stored answers and its card stay."""
        with self._changing(admin) as (session, before):
            model = before.named(name, prefer=lambda each: not each.is_shipped)
            if model.is_shipped:
                raise SiteError("The shipped model cannot be removed.")
            self.registry.remove(model)
            note(session, admin, "removed a model", model.short_name)
            return self._outcome(model, before)

    def set_aside(self, short_name: str, problem: str) -> None:
        """Stop all use of a model that has failed. Earlier releases let several share its name."""
        problem = problem.strip().partition("\n")[0][:300].rstrip(".")
        with self._changing(OPERATOR) as (session, lineup):
            for model in lineup.models:
                if model.short_name == short_name and not model.standing.problem:
                    self.registry.change(model, problem=problem)
                    note(session, OPERATOR, "set a model aside", f"{short_name}: {problem}")
                    LOG.error("model set aside", extra={"model": short_name, "problem": problem})

    def run_on_stored(self, admin: User, name: str) -> int:
        """Have a model answer the stored cases that were given for review. Return how many wait."""
        self._jobs.queues.connect()
        with self._changing(admin) as (session, lineup):
            model = _usable(lineup.named(name))
            if model.state is State.RETIRED:
                raise SiteError(f"{model.short_name} is retired. Put it in shadow first.")
            count = _count(session, stored_cases_for(model))
            if count and not session.exec(_open_jobs(JobKind.STORED_CASES, model.short_name)).all():
                self._jobs.add(session, _job(JobKind.STORED_CASES, model.short_name))
                note(session, admin, "ran a model on stored cases", model.short_name)
        return count

    def waiting(self, short_name: str) -> int:
        """Count the new and the stored cases that a model has yet to look at."""
        model = self.registry.lineup().find(short_name)
        with self._database.session() as session:
            count = _count(session, _open_jobs(JobKind.SHADOW, short_name))
            job = session.exec(_open_jobs(JobKind.STORED_CASES, short_name)).first()
            if model and job:
                count += _count(session, stored_cases_for(model, after=subject_of(job)[1]))
        return count

    def queue_shadows(
        self, session: Session, served: StoredResult, series: Sequence[StoredAnalysis]
    ) -> None:
        """Queue a job for each model in shadow that may read a result which is being stored."""
        models = [each for each in self.registry.lineup().models if each.shadows]
        if not models or served.cause == Cause.UPGRADE:
            return
        read = {each.sequence for each in series if each.answer["verdict"] != Verdict.REFUSED}
        for model in (each for each in models if read.intersection(each.shadows)):
            job = _job(JobKind.SHADOW, f"{model.short_name}/{served.case_id}")
            if self._jobs.queues.is_connected:
                self._jobs.add(session, job)
            else:  # this is no worker; one will find the job
                session.add(job)

    @contextmanager
    def _changing(self, admin: User) -> Iterator[tuple[Session, Lineup]]:
        admin.require(Role.ADMIN)
        try:
            with self._database.writing(MODELS) as session:
                yield session, self.registry.lineup()
        except BundleError as error:
            raise SiteError(str(error)) from error

    def _outcome(self, model: SiteModel, before: Lineup) -> str:
        """Say what has become of the model, and of any other whose work has changed with it."""
        after, served = self.registry.lineup(), {each.folder: each.serves for each in before.models}
        own = [each.summary for each in after.models if each.folder == model.folder]
        changed = (each for each in after.models if each.serves != served.get(each.folder))
        others = [each.summary for each in changed if each.folder != model.folder]
        uncovered = [f"No model serves {s}." for s in before.serving if s not in after.serving]
        return " ".join([*(own or [f"Removed {model.short_name}."]), *others, *uncovered])


def subject_of(job: Job) -> tuple[str, str]:
    """Return a background job's model, and its case or the last stored case that it has seen."""
    short_name, _, case_id = (job.subject or "").partition("/")
    return short_name, case_id


def stored_cases_for(model: SiteModel, after: str = "") -> SelectOfScalar[str]:
    """Select the cases given for review that hold one of its sequences, and lack its answer."""
    own = (StoredResult.case_id == StoredCase.id, StoredResult.model == model.short_name)
    fits = col(StoredAnalysis.sequence).in_(model.sequences)
    return select(StoredCase.id).where(
        col(StoredCase.consent).in_(REVIEWABLE),
        ~col(StoredCase.arriving),
        StoredCase.id > after,
        select(StoredAnalysis.id).where(StoredAnalysis.case_id == StoredCase.id, fits).exists(),
        ~select(StoredResult.id).where(*own).exists(),
    )


def _job(kind: JobKind, subject: str, owner: User = OPERATOR) -> Job:
    queue, has_files = QueueName.BACKGROUND, kind is JobKind.NEW_MODEL
    return Job(kind=kind, queue=queue, owner_id=owner.id, subject=subject, has_files=has_files)


def _open_jobs(kind: JobKind, name: str) -> SelectOfScalar[Job]:
    is_own = (col(Job.subject) == name) | col(Job.subject).startswith(f"{name}/", autoescape=True)
    return select(Job).where(Job.kind == kind, col(Job.state).in_(OPEN_JOB), is_own)


def _count(session: Session, rows: SelectOfScalar[str] | SelectOfScalar[Job]) -> int:
    return session.exec(select(func.count()).select_from(rows.subquery())).one()


def _refuse_namesake(session: Session, card: ModelCard) -> None:
    """Results name a model by its name and weights, so a changed one would inherit its figures."""
    if card.description is None:
        return
    stored = (ModelCard.model_validate(row.card) for row in session.exec(select(StoredCard)))
    earlier = [x.description for x in stored if x.description and x.short_name == card.short_name]
    if earlier and not any(map(card.description.runs_like, earlier)):
        raise SiteError(
            f"{card.short_name} has answered cases here under another description, and those "
            "answers would count as this model's. Give this one another name."
        )


def _usable(model: SiteModel) -> SiteModel:
    if model.problem:
        raise SiteError(f"{model.summary} Put it back first.")
    return model


def _latest_promoted(lineup: Lineup) -> SiteModel:
    promoted = [
        each
        for each in lineup.models[::-1]
        if each.last_turn > 0 or (each.is_tumour_model and each.standing.claims)
    ]
    if not promoted:
        raise SiteError("No model has been promoted.")
    return max(promoted, key=lambda each: each.last_turn)
