import numpy as np
import pandas as pd
import pytest

from candidscan.data.vocabulary import Label
from candidscan.inference.fusion.answer import Region
from candidscan.models.description import Description
from candidscan.review.comparison import overlaps
from candidscan.review.comparison.disagreements import Disagreements
from candidscan.review.statistics.models import read_model_studies
from candidscan.review.statistics.studies import read_results, read_studies
from candidscan.service.errors import AlreadyDoneError
from candidscan.service.intake.fused import ShadowAnswer, pack_outlines
from candidscan.service.products.register import note_version
from candidscan.service.storage.product_tables import Product
from candidscan.service.storage.tables import StoredCard
from candidscan.service.vocabulary import Consent
from tests.scripted import SQUARE

OTHER = "other 1"


def queue_of(clinic, model=OTHER):
    """The queue, at a site that watches this model as a product."""
    name, version = model.split()
    with clinic.site.database.writing() as session:
        session.merge(Product(name=name, manufacturer=name))
        session.flush()
        note_version(session, name, version)
    return clinic.site.disagreements


def listing(clinic, serving, other=OTHER):
    database = clinic.site.database
    studies = read_studies(database, read_results(database, with_shadows=True))
    return Disagreements.of(clinic.admin, database, clinic.site.overlaps, studies, (serving, other))


def test_models_disagree_on_finding_type_or_size_in_cases_that_were_given_for_review(clinic):
    clinic.set(audit_share=0)
    for served, other in [
        *(("none", "tumour"), ("glioma", "none"), ("glioma", "pituitary")),
        *(("glioma", "tumour"), ("glioma", "glioma"), ("none", "none")),
    ]:
        clinic.shadow(stored := clinic.upload(Label(served)), OTHER, other)
    clinic.shadow(clinic.upload(consent=Consent.PRIVATE), OTHER, "glioma")
    clinic.shadow(clinic.upload(), "retired 12345678", "glioma")
    clinic.shadow(corrected := clinic.upload(), OTHER, "glioma")
    clinic.shadow(corrected, OTHER, "none")
    for ml in (19, 21):
        clinic.shadow(sized := clinic.upload(), "small 1", "tumour", ml=10)
        clinic.shadow(sized, "large 1", "tumour", ml=ml)
    clinic.shadow(same_core := clinic.upload(), "small 1", "tumour", core_ml=10)
    clinic.shadow(same_core, "large 1", "tumour", ml=50, core_ml=11)
    assert queue_of(clinic).owed(clinic.reviewer) == (3, 3)
    assert listing(clinic, stored.model).listed["on"].tolist() == ["type", "finding", "finding"]
    assert listing(clinic, "small 1", "large 1").listed.second_ml.tolist() == [21]
    clinic.site.products.remove(clinic.admin, "other")
    assert clinic.site.disagreements.owed(clinic.reviewer) == (0, 0)


def test_outlines_of_one_size_disagree_if_they_lie_in_different_places(clinic, monkeypatch):
    clinic.set(audit_share=0)
    for shift in (0, 4, 6, 8):
        served = clinic.result(clinic.upload(Label.GLIOMA))
        files = pack_outlines({Region.AROUND: {0: np.roll(SQUARE, shift, axis=2).astype("u1")}})
        with clinic.site.database.writing() as session:
            answer = ShadowAnswer(OTHER, served.answer, files)
            clinic.site.results.add_shadow(session, served, answer)
    with monkeypatch.context() as hurried:
        hurried.setattr(overlaps, "SECONDS_PER_CALL", 0)
        assert listing(clinic, served.model).unmeasured == 4
    found = listing(clinic, served.model)
    assert found.listed[["on", "overlap"]].to_numpy().tolist() == [["place", 0], ["place", 0.25]]
    assert (found.unmeasured, queue_of(clinic).owed(clinic.reviewer)) == (0, (0, 0))


def test_a_read_of_a_disagreement_changes_nothing_in_the_audit(clinic):
    clinic.set(audit_share=0)
    site, queue = clinic.site, queue_of(clinic)
    clinic.shadow(stored := clinic.upload(), OTHER, "glioma")
    before = [read_model_studies(site.database, model) for model in (None, OTHER)]
    result = queue.next_for(clinic.reviewer)
    assert (result.status, site.reads.owed(clinic.reviewer)) == ("served", (0, 0))
    queue.record(clinic.reviewer, result, Label.GLIOMA)
    with pytest.raises(AlreadyDoneError):
        queue.record(clinic.reviewer, result, Label.GLIOMA)
    assert queue.owed(clinic.colleague) == (0, 0)
    assert listing(clinic, stored.model).times_right() == (1, 0, 1)
    for model, earlier in zip((None, OTHER), before, strict=True):
        pd.testing.assert_frame_equal(read_model_studies(site.database, model), earlier)
    clinic.set(audit_share=1)
    assert site.reads.owed(clinic.reviewer) == (1, 1)


def test_a_disagreement_that_the_audit_drew_is_left_to_it_and_hidden_until_it_is_read(clinic):
    clinic.set(audit_share=1)
    site, queue = clinic.site, queue_of(clinic)
    clinic.shadow(stored := clinic.upload(), OTHER, "glioma")
    found = listing(clinic, stored.model)
    assert (queue.owed(clinic.reviewer), len(found.listed), found.held) == ((0, 0), 0, 1)
    site.reads.record(clinic.reviewer, site.reads.next_for(clinic.reviewer), Label.NONE)
    assert read_studies(site.database).audited.tolist() == [True]
    assert queue.owed(clinic.colleague) == (0, 0)
    assert listing(clinic, stored.model).times_right() == (1, 1, 0)


def test_whoever_uploaded_a_study_cannot_read_its_disagreement(clinic):
    clinic.set(audit_share=0)
    clinic.shadow(stored := clinic.upload(by=clinic.reviewer), OTHER, "glioma")
    assert queue_of(clinic).owed(clinic.reviewer) == (1, 0)
    for user in (clinic.reviewer, clinic.clinician):
        with pytest.raises(PermissionError):
            queue_of(clinic).record(user, clinic.result(stored), Label.NONE)


def test_a_model_that_cannot_say_none_disagrees_only_on_the_type(clinic):
    clinic.set(audit_share=0)
    description = Description(
        **{"name": "three", "kind": "classifier", "sequences": "T1", "activation": "softmax"},
        **{"labels": ["glioma", "meningioma", "pituitary"], "test_tier": "external"},
        test_data="None.",
    )
    changes = {"name": "three", "description": description}
    card = clinic.model.cards[-1].model_copy(update=changes)
    with clinic.site.database.writing() as session:
        session.add(StoredCard(weights_sha256=card.key, card=card.model_dump(mode="json")))
    for served in (Label.NONE, Label.GLIOMA, Label.PITUITARY):
        clinic.shadow(stored := clinic.upload(served), card.short_name, "glioma")
    assert queue_of(clinic, card.short_name).owed(clinic.reviewer) == (1, 1)
    assert listing(clinic, stored.model, card.short_name).listed["on"].tolist() == ["type"]
