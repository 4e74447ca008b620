import numpy as np
import pandas as pd
import pytest
from scipy import stats

from candidscan.review.patterns import clusters
from candidscan.review.patterns.ranking import FACTORS, over_time, rank
from candidscan.review.statistics.studies import read_studies
from candidscan.service.vocabulary import Consent, Factor


def uploads(rng, planted):
    cells = pd.DataFrame({name: rng.integers(5, size=2000).astype(str) for name in FACTORS})
    chance = np.where(cells.vendor == "3", planted, 0.05)
    return cells.assign(patient=range(2000), confirmed=(rng.random(2000) < chance) * 1)


def test_a_planted_pattern_is_ranked_first_with_scipys_interval():
    cells = uploads(np.random.default_rng(0), 0.15)
    (top,) = rank(cells).query("stands_out").itertuples()
    reference = stats.binomtest(top.confirmed, top.uploads).proportion_ci()
    assert (top.factor, top.value, top.uploads) == ("vendor", "3", (cells.vendor == "3").sum())
    assert (top.low, top.high) == pytest.approx(tuple(reference))


def test_random_reports_rarely_give_a_pattern():
    found = [
        rank(uploads(np.random.default_rng(seed), 0.05)).stands_out.any() for seed in range(60)
    ]
    assert sum(found) <= 0.05 * 60


def test_one_patient_with_many_reported_studies_is_no_pattern():
    cells = uploads(np.random.default_rng(0), 0.05)
    followed = cells.index[cells.vendor == "3"][:40]
    cells.loc[followed, "confirmed"] = 1
    assert rank(cells).stands_out.any()
    cells.loc[followed, "patient"] = -1
    assert not rank(cells).stands_out.any()


def test_an_empty_site_has_no_pattern(clinic):
    assert clinic.site.patterns.ranked(clinic.admin).empty
    assert clinic.site.clusters.grow() == 0


def test_a_planted_look_is_found_followed_and_turned_into_a_caveat(clinic):
    site, rng = clinic.site, np.random.default_rng(0)

    def upload(cluster, **options):
        vector = np.eye(384)[cluster] + rng.normal(0, 0.01, 384)
        clinic.model.embedding = vector / np.linalg.norm(vector)
        return clinic.upload(**options)

    odd = [upload(1) for _ in range(12)]
    private = upload(1, consent=Consent.PRIVATE)
    usual = [upload(0) for _ in range(30)]
    for stored in (*odd[:8], usual[0]):
        clinic.confirm(clinic.report(stored))
    clinic.report(usual[1])
    assert (site.clusters.grow(), site.clusters.grow()) == (2, 0)

    (top,) = site.patterns.ranked(clinic.admin).query("stands_out").itertuples()
    assert (top.factor, top.confirmed, top.uploads) == ("cluster", 8, 13)
    course = over_time(read_studies(site.database), Factor.CLUSTER, top.value)
    assert course.groupby("inside").confirmed.sum().to_dict() == {False: 1, True: 8}
    similar = [each for each, _ in site.clusters.similar(clinic.admin, odd[0].id, 12)]
    assert set(similar[:11]) == {each.id for each in odd[1:]}
    assert private.id not in similar

    site.patterns.name(clinic.admin, Factor.CLUSTER, top.value, "Odd", "Often\nmissed.")
    caveat = "Seen at this site: Often missed."
    assert [caveat in upload(cluster).analysis.caveats for cluster in (1, 0)] == [True, False]
    site.patterns.forget(clinic.admin, Factor.CLUSTER, top.value)
    assert caveat not in upload(1).analysis.caveats


def test_reports_on_repeats_of_a_scan_count_once(clinic):
    for _ in range(3):
        clinic.confirm(clinic.report(clinic.upload(scan=clinic.scan(7, vendor="GE"))))
    row = clinic.site.patterns.ranked(clinic.admin).set_index("value").loc["GE"]
    assert (row.confirmed, row.uploads) == (1, 1)


@pytest.mark.parametrize("width", [8, 12])
def test_another_gates_embeddings_never_meet_the_first_ones(clinic, monkeypatch, width):
    site = clinic.site
    monkeypatch.setattr(clusters, "SMALLEST_CLUSTER", 5)

    def fill(size):
        uploaded = []
        for number in range(22):
            clinic.model.embedding = np.eye(size)[number % 2]
            uploaded.append(clinic.upload())
        assert site.clusters.grow() == 2
        return {each.id for each in uploaded}

    old = fill(8)
    site.patterns.name(clinic.admin, Factor.CLUSTER, "look 1", "Odd", "Often missed.")
    clinic.model.replace_models("aa")
    new = fill(width)
    sizes = read_studies(site.database).cluster.value_counts().to_dict()
    assert sizes == {f"look {number}": 11 for number in (1, 2, 3, 4)}
    gate = clinic.model.answer["models"][0].weights_sha256
    closed = [site.clusters.is_closed(name, gate) for name in ("look 1", "look 3", "unknown")]
    assert closed == [True, False, False]
    for own in (old, new):
        assert {each for each, _ in site.clusters.similar(clinic.admin, min(own), 99)} < own
    answers = (site.analyses.visible_to(clinic.clinician, each).analysis for each in new)
    assert not any("Often missed" in " ".join(each.caveats) for each in answers)


def test_renaming_a_pattern_leaves_the_caveat_that_someone_else_gave_it(clinic):
    patterns, group = clinic.site.patterns, (clinic.admin, Factor.VENDOR, "GE")
    patterns.name(*group, "Old", "Often missed.")
    patterns.name(*group, name="New")
    assert "Often missed." in clinic.upload(scan=clinic.scan(vendor="GE")).analysis.caveats[-1]
