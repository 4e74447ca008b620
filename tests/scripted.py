"""A site whose model answers as the test says, so that hundreds of uploads take seconds."""

from dataclasses import replace
from itertools import count

import numpy as np

from candidscan.data.vocabulary import Label, Sequence
from candidscan.experiments.simulation.replay import simulated_account
from candidscan.inference.analysis import ModelUsed, Verdict
from candidscan.inference.fusion.answer import Volumes
from candidscan.review.reports.decisions import Seen
from candidscan.review.reports.filing import Claim
from candidscan.service.accounts.user import OPERATOR
from candidscan.service.intake.fused import ShadowAnswer
from candidscan.service.intake.receiving import Intake
from candidscan.service.vocabulary import Consent, ReportKind, ReportStatus, Role
from tests.builders import marked_result, open_site, plain_scan, redo, with_result

SIDE = 24
SQUARE = np.pad(np.ones((1, 8, 8), bool), ((0, 0), (8, 8), (8, 8)))
PLAIN = {
    "sequence": Sequence.T1,
    "verdict": Verdict.CAUTION,
    "error_risk": None,
    "other_kind": None,
}
"""What an answer holds unless the test says otherwise, whichever weights are shipped."""


class ScriptedPipeline:
    def __init__(self, real):
        self.real, self.cards, self.tumour = real, real.cards, real.tumour
        self.gate, self.study_models = real.gate, ()
        self.answer, self.embedding = {"label": Label.NONE}, None

    def replace_models(self, prefix):
        """As an upgrade would: a gate and a tumour model with other weights, and no old ones."""
        hashes = {card.name: f"{prefix}{card.name.encode().hex()}" for card in self.cards}
        self.cards = [c.model_copy(update={"weights_sha256": hashes[c.name]}) for c in self.cards]
        self.answer["models"] = tuple(
            ModelUsed(name=name, weights_sha256=hashes[name]) for name in ("gate", "tumour")
        )

    def analyze(self, scan, supplied, progress=None):
        mask = np.zeros(scan.voxels.shape, bool)
        mask[:, :SIDE, :SIDE] = SQUARE & (self.answer["label"] != Label.NONE)
        result = marked_result(self.real, scan, mask)
        analysis = result.analysis.model_copy(update=PLAIN | self.answer | {"supplied": supplied})
        return replace(result, analysis=analysis, embedding=self.embedding, cards=tuple(self.cards))


class Clinic:
    """A site with one person of each role, and a second reviewer."""

    def __init__(self, pipeline, home, url=None, key=None):
        self.home, self.url, self.model = home, url, ScriptedPipeline(pipeline)
        self.site = open_site(self.model, home, url, key)
        self.clinician, self.reviewer, self.colleague, self.admin = (
            simulated_account(self.site, name, role)
            for name, role in {
                "clinician": Role.CLINICIAN,
                "reviewer": Role.REVIEWER,
                "colleague": Role.REVIEWER,
                "admin": Role.ADMIN,
            }.items()
        )
        self._numbers = count()

    def scan(self, number=None, slices=1, **fields):
        """The same number gives the same pixels."""
        rng = np.random.default_rng(1000 + next(self._numbers) if number is None else number)
        return plain_scan(rng.integers(100, 110, (slices, SIDE, SIDE)).astype("f4"), **fields)

    def upload(self, label=Label.NONE, scan=None, by=None, consent=Consent.REVIEW, **options):
        self.model.answer["label"] = label
        intake = Intake(self.site.analyses, by or self.clinician, consent=consent, **options)
        return with_result(self.site, intake.add(scan or self.scan()))

    def study(self, *labels, numbers=None, consent=Consent.REVIEW, **options):
        """One case with a series for each label. Returns its result."""
        intake = Intake(self.site.analyses, self.clinician, consent=consent, **options)
        for label, number in zip(labels, numbers or [None] * len(labels), strict=True):
            self.model.answer["label"] = label and Label(label)
            stored = intake.add(self.scan(number))
        return self.result(with_result(self.site, stored))

    def redo(self, stored, label, **changes):
        self.model.answer["label"] = Label(label)
        return with_result(self.site, redo(self.site, stored, **changes))

    def shadow(self, stored, model, label, ml=None, core_ml=None):
        """Another model's answer about the case."""
        served = self.site.results.served(stored.case_id)
        volumes = Volumes(whole=ml, core=core_ml)
        said = {"finding": label != "none", "label": Label(label), "volumes_ml": volumes}
        answer = ShadowAnswer(model, served.answer.model_copy(update=said))
        with self.site.database.writing() as session:
            return self.site.results.add_shadow(session, served, answer)

    def result(self, stored):
        return self.site.reports.result_holding(stored)

    def read(self, stored, shows, by=None):
        self.site.reads.record(by or self.reviewer, self.result(stored), shows)

    def report_on(self, stored):
        """The first report that a person filed on its case, or None."""
        return next(iter(self.site.reports.on_case(stored.case_id)), None)

    def report(self, stored=None, kind=ReportKind.MISSED_TUMOUR, by=None, **claim):
        stored, claim = with_result(self.site, stored or self.upload()), Claim(kind=kind, **claim)
        return self.site.reports.file(by or self.clinician, self.result(stored), claim, stored.id)

    def confirm(self, report, shows=Label.GLIOMA, by=None):
        return self.site.triage.decide(
            by or self.reviewer, Seen.of(report), ReportStatus.CONFIRMED, shows
        )

    def set(self, **policy):
        self.site.policies.change(OPERATOR, **policy)

    def written(self):
        """Every byte in the data folder."""
        return b"".join(path.read_bytes() for path in self.home.rglob("*") if path.is_file())
