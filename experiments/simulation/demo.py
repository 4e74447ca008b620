"""A site filled from a replay, to show the review loop before there are real uploads."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta

import cv2
import numpy as np

from candidscan.bench.running.jobs import Track
from candidscan.data.readers.reading import read_files
from candidscan.data.sample import built_in_sample
from candidscan.data.scan import Scan
from candidscan.data.tables.manifest import Case
from candidscan.data.vocabulary import Label
from candidscan.experiments.simulation import replay
from candidscan.review.records import RecordsWithReview
from candidscan.review.reports.decisions import Seen
from candidscan.service.accounts.user import OPERATOR
from candidscan.service.storage.tables import now
from candidscan.service.vocabulary import Reporters, ReportStatus, Role

WEEKS = 8
DRAWN_SCANS = 160
AUDIT_SHARE = 0.6
LEFT_OPEN_SHARE, SECOND_READ_SHARE = 0.2, 0.4
READS_LEFT = 5


def fill(records: RecordsWithReview, cases: Sequence[Case], track: Track) -> None:
    """The rows are spread over the last weeks, one manifest after another, so that they drift."""
    rng = np.random.default_rng(0)
    records.policies.change(OPERATOR, simulated=True)
    owner = replay.simulated_account(records, "simulated clinician", Role.CLINICIAN)
    first, second = (
        replay.simulated_account(records, f"simulated reviewer {n}", Role.REVIEWER) for n in "12"
    )
    tables = list(dict.fromkeys(case.row.table for case in cases))
    mixed = sorted(cases, key=lambda case: (tables.index(case.row.table), rng.random()))
    count = len(cases) or DRAWN_SCANS
    scans = track(replay.labelled_scans(mixed) if cases else _drawn_scans(rng), "Demo", count)
    played = [
        replay.upload(
            records, owner, scan, truth, now() - timedelta(weeks=WEEKS * (1 - number / count))
        )
        for number, (scan, truth) in enumerate(scans)
    ]
    replay.draw_audit(records, rng)
    records.policies.change(OPERATOR, audit_share=AUDIT_SHARE)
    for sent, each in replay.report(records, owner, played, Reporters.BIASED, rng):
        chance = rng.random()
        if chance < SECOND_READ_SHARE:
            status = ReportStatus.CONFIRMED if each.error else ReportStatus.DISMISSED
            records.triage.ask_second_read(first, Seen.of(sent), status, each.truth)
        elif chance < 1 - LEFT_OPEN_SHARE:
            replay.decide(records, first, [(sent, each)])
    replay.read_blind(records, second, {e.result.id: e.truth for e in played}, leave=READS_LEFT)
    records.clusters.grow()


def _drawn_scans(rng: np.random.Generator) -> Iterator[tuple[Scan, Label]]:
    """The built-in sample, dimmed and noisy. Half have a bright blot that stands for a tumour."""
    (sample,) = read_files("", [built_in_sample()])
    assert isinstance(sample, Scan)
    plain = sample.voxels[0] / sample.voxels.max()
    inside = cv2.GaussianBlur(cv2.erode(cv2.blur(plain, (15, 15)), np.ones((9, 9))), (0, 0), 4)
    dimmed = plain * (1 - 0.55 * np.clip(2.5 * inside, 0, 1))
    for _ in range(DRAWN_SCANS):
        blot, truth = np.zeros_like(plain), Label.TUMOUR if rng.random() < 0.5 else Label.NONE
        if truth is Label.TUMOUR:
            centre, radii = (
                rng.integers((90, 70), (155, 110)).tolist(),
                rng.integers(7, 22, 2).tolist(),
            )
            cv2.ellipse(blot, centre, radii, rng.uniform(0, 180), 0, 360, (1,), -1)
        cover, grain = cv2.GaussianBlur(blot, (0, 0), 1), rng.normal(0, 1, plain.shape)
        lesion = rng.uniform(0.5, 1) * (1 + 0.4 * cv2.GaussianBlur(grain, (0, 0), 1.5))
        drawn = np.abs(dimmed + cover * (lesion - dimmed) + rng.uniform(0, 0.015) * grain)
        yield replace(sample, voxels=(255 * drawn[None]).round().astype(np.float32)), truth
