"""Building a study's results once, so that every try at delivering them sends the same UIDs."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from candidscan.data.errors import UnreadableError
from candidscan.data.readers.dicom.origin import Origin
from candidscan.inference.exports.kinds import NO_FIELD_ACCURACY
from candidscan.service.accounts.user import PACS
from candidscan.service.intake.fused import FusedStudy
from candidscan.service.records import Records
from candidscan.service.storage.database import is_database_fault
from candidscan.service.storage.queue_tables import Job
from candidscan.service.storage.tables import StoredCase, StoredResult, now
from candidscan.service.vocabulary import JobKind, JobState, QueueName

if TYPE_CHECKING:
    from candidscan.inference.exports.pacs.objects import PacsObjects

NOT_BUILT = "The {} of {} could not be built: {}. Its analysis is stored."
BAD_SOURCE = "the source's UIDs or geometry are not valid"
LOG = logging.getLogger("candidscan.jobs")


@dataclass(frozen=True, repr=False)
class Outgoing:
    """The result that a job is about to store, with what is known only until the job ends."""

    fused: FusedStudy
    origins: Mapping[str, Origin]
    """By scan ID, of the series that came just now."""
    earlier_origins: Mapping[str, Origin]
    """Of the earlier series, where they were kept."""
    earlier: StoredResult | None
    """The result that it replaces."""
    has_replaced: bool

    @property
    def is_news(self) -> bool:
        """Late series that gave no answer leave the earlier results standing."""
        new = (stored.analysis for stored in self.fused.series if stored.scan_id in self.origins)
        has_answer = any(analysis.finding is not None for analysis in new)
        if self.earlier is None or self.has_replaced or has_answer:
            return True
        return self.earlier.answer.missing != self.fused.study.answer.missing


@contextmanager
def spooled_results(records: Records, run: Job, outgoing: Outgoing) -> Iterator[list[Job]]:
    """Gives the jobs that the block must store as it ends the study's job. A silent site has none.

    An object that cannot be built becomes a job that is set aside, which an admin sees.
    """
    if records.policies.current.send_to is None or not outgoing.is_news:
        yield []
        return
    assert run.attempt
    new_job = partial(
        Job,
        kind=JobKind.DELIVERY,
        queue=QueueName.DELIVERIES,
        owner_id=PACS.id,
        study_id=run.study_id,
    )
    files, problems = _built(_objects(records, outgoing), run)
    jobs = [new_job(id=run.attempt)] if files else []
    unbuilt = partial(new_job, state=JobState.SET_ASIDE, has_files=False, finished_at=now())
    try:
        for number, (kind, content) in enumerate(files):
            records.spool.write(run.attempt, f"{number:02}-{kind}", content)
        yield [*jobs, *(unbuilt(problem=problem) for problem in problems)]
    except Exception as error:
        if not is_database_fault(error):  # after which the commit may have gone through
            records.spool.empty(run.attempt)
        raise


def _built(objects: "PacsObjects", run: Job) -> tuple[list[tuple[str, bytes]], list[str]]:
    files: list[tuple[str, bytes]] = []
    problems = []
    builders = {
        "SEG and SR": objects.seg_and_sr,
        "PDF": objects.pdf,
        "key images": objects.key_images,
    }
    for name, build in builders.items():
        try:
            files += build()
        except MemoryError:  # the job is tried again
            raise
        except Exception as error:  # a library's message can quote a header, so it is left out
            kind = type(error).__name__
            cause = BAD_SOURCE if isinstance(error, UnreadableError) else f"an unexpected {kind}"
            problems.append(NOT_BUILT.format(name, objects.title, cause))
            LOG.error("result not built", extra={"job": run.id, "kind": name, "error": kind})
    return files, problems


def _objects(records: Records, outgoing: Outgoing) -> "PacsObjects":
    # A silent site's workers never load matplotlib, ReportLab or highdicom.
    from candidscan.inference.exports.pacs.objects import PacsObjects, Replaced

    series, earlier = outgoing.fused.series, outgoing.earlier
    origins, places = {**outgoing.origins, **outgoing.earlier_origins}, [e.scan_id for e in series]
    with records.database.session() as session:
        code = session.get_one(StoredCase, (earlier or series[-1]).case_id).code
    return PacsObjects(
        outgoing.fused.study,
        {places.index(scan_id): origin for scan_id, origin in origins.items()},
        [card for each in series for card in records.analyses.cards_of(each.analysis)],
        f"case {code}",
        records.field_accuracy(outgoing.fused.model) or NO_FIELD_ACCURACY,
        replaces=Replaced(earlier.version, earlier.created_at.astimezone()) if earlier else None,
    )
