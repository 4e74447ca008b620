from candidscan.review.diagnoses.concordance import Concordance, read_diagnosed


def test_a_diagnosis_scores_each_version_apart_and_no_answer_is_never_no_tumour(ledger):
    ledger.add(3, diagnosis="glioma", shadows={"acme 1": "tumour"})
    ledger.add(4, diagnosis="none", shadows={"acme 2": "tumour"})
    ledger.add(5, diagnosis="none")
    ledger.model = "gate 00000000"
    ledger.add(2, outcome="refused", diagnosis="glioma", shadows={"acme 2": "tumour"})
    ledger.store()
    figures = (
        Concordance.of(read_diagnosed(ledger.database, model=model))
        for model in (None, "acme 1", "acme 2")
    )
    assert [(of.finding.agreeing, of.finding.cases, of.refused) for of in figures] == [
        (9, 12, 2),
        (3, 3, 0),
        (2, 6, 5),
    ]
