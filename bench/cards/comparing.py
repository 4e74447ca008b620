"""A candidate tumour model against the serving one, on the same cases."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from pydantic import BaseModel, ValidationError

from candidscan.bench.cards import measures, outcomes
from candidscan.bench.cards.cases import score_cases
from candidscan.bench.cards.measuring import held_out_cases, held_out_table, measure_cards
from candidscan.bench.datasets.splits import EXTERNAL_SOURCES, TUMOUR_SOURCES
from candidscan.bench.running.jobs import Track
from candidscan.bench.running.predict import predict
from candidscan.bench.scoring.resampling import Figure, Resamples
from candidscan.data.errors import UnreadableError
from candidscan.data.readers.reading import read_one
from candidscan.data.tables.manifest import Case, read_manifest
from candidscan.inference.pipeline import Pipeline
from candidscan.models.bundle import TUMOUR, Bundle, BundleError
from candidscan.models.tier import Tier

COMPARISON_FILE = "comparison.json"
TRAINED_FILE = "trained.txt"
"""In a fine-tuned bundle: a hash of each of the site's scans that it was trained on."""
REGRESSION = "regression"
COMPARED = (
    *(measures.RIGHT_ANSWERS, measures.SENSITIVITY, measures.FALSE_ALARMS),
    *(measures.TYPE_ACCURACY, measures.SLICE_DICE),
)


class Change(BaseModel, frozen=True):
    cases_of: str
    measure: str
    current: Figure
    candidate: Figure
    difference: Figure
    """The candidate's less the current model's, with patients resampled in pairs."""

    @property
    def is_worse(self) -> bool:
        low, high = self.difference.low or 0, self.difference.high or 0
        return low > 0 if self.measure == measures.FALSE_ALARMS.name else high < 0


class CandidateComparison(BaseModel, frozen=True):
    current_sha256: str
    candidate_sha256: str
    changes: list[Change]
    fixed: int
    """Regression cases that only the candidate answers right; `broken` is the reverse."""
    broken: int

    @property
    def objections(self) -> list[str]:
        """None from the external sets: they could not test a model that was chosen by them."""
        own = [each for each in self.changes if each.cases_of != Tier.EXTERNAL]
        found = [
            f"{each.measure} on the {each.cases_of} set is worse" for each in own if each.is_worse
        ]
        if self.broken > self.fixed:
            found.append(f"it breaks {self.broken} regression cases and fixes {self.fixed}")
        if all(each.difference.value is None for each in own):
            found.append("too few patients were compared to tell")
        return found


def pixel_hash(case: Case) -> str:
    """Names a scan by its voxels, so that a renamed copy is still known."""
    return hashlib.sha256(read_one(case.image).voxels.tobytes()).hexdigest()


def compare(
    current: Pipeline, folder: Path, regression: Path, corpus: Path | None, track: Track
) -> CandidateComparison:
    """With the corpus, this also measures the candidate's card."""
    candidate, held_back = Pipeline(folder), read_manifest(regression)
    _refuse_trained(candidate.tumour.bundle, held_back, regression)
    pair = [
        score_cases(track(predict(each, held_back), "Regression set", len(held_back)))
        for each in (current, candidate)
    ]
    changes, (was_wrong, is_wrong) = (
        list(changes_between(REGRESSION, *pair)),
        map(outcomes.is_wrong, pair),
    )
    if corpus:
        cases = held_out_cases(corpus, external=True)
        measure_cards(folder, held_out_table(candidate, cases, track))
        new = _stored_cases(candidate.tumour.bundle)
        old = _stored_cases(current.tumour.bundle) if current.tumour.card.metrics else new[:0]
        if not set(new.case_id) <= set(old.case_id):
            old = held_out_table(current, cases, track)
        old = old.set_index("case_id").loc[new.case_id].reset_index()
        for tier, sources in (
            (Tier.DEVELOPMENT, TUMOUR_SOURCES),
            (Tier.EXTERNAL, EXTERNAL_SOURCES),
        ):
            changes += changes_between(
                tier, old[new.dataset.isin(sources)], new[new.dataset.isin(sources)]
            )
    comparison = CandidateComparison(
        current_sha256=current.tumour.card.weights_sha256,
        candidate_sha256=candidate.tumour.card.weights_sha256,
        changes=changes,
        fixed=int((was_wrong & ~is_wrong).sum()),
        broken=int((is_wrong & ~was_wrong).sum()),
    )
    (folder / TUMOUR / COMPARISON_FILE).write_text(comparison.model_dump_json(indent=2), "utf-8")
    return comparison


def stored_comparison(candidate: Bundle, current: Bundle) -> CandidateComparison:
    """What `compare` stored. Raises `BundleError` unless it is of exactly these two models."""
    try:
        found = CandidateComparison.model_validate_json(
            (candidate.folder / COMPARISON_FILE).read_bytes()
        )
    except (FileNotFoundError, ValidationError):
        found = None
    wanted = (current.card.weights_sha256, candidate.card.weights_sha256)
    if found is None or (found.current_sha256, found.candidate_sha256) != wanted:
        raise BundleError("Compare it with the serving model first: candidscan models compare")
    return found


def _stored_cases(bundle: Bundle) -> pd.DataFrame:
    return pd.read_csv(bundle.cases, dtype={"dataset": str, "case_id": str})


def _refuse_trained(candidate: Bundle, cases: list[Case], manifest: Path) -> None:
    listed = candidate.folder / TRAINED_FILE
    trained = set(listed.read_text().split() if listed.exists() else ())
    for case in cases:
        if pixel_hash(case) in trained:
            raise UnreadableError(str(manifest), f"the candidate was trained on {case.case_id}")


def changes_between(cases_of: str, old: pd.DataFrame, new: pd.DataFrame) -> Iterator[Change]:
    """Each compared measure that has cases, from two card tables of the same cases in order."""
    for measure in COMPARED:
        tables = [measure.rows(each) for each in (old, new)]
        if tables[1].empty:
            continue
        before, after = map(measure.statistic, tables)
        if (shared := before.counted & after.counted).any():
            first, second = Resamples(tables[1].patient_id.where(shared)).draw_pair(before, after)
            yield Change(
                cases_of=cases_of,
                measure=measure.name,
                current=first.figure(is_share=measure.is_share, is_count=measure.is_count),
                candidate=second.figure(is_share=measure.is_share, is_count=measure.is_count),
                difference=second.minus(first).figure(),
            )
