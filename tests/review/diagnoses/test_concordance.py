from candidscan.review.diagnoses.concordance import Concordance, diagnosed_by_model
from candidscan.review.statistics.studies import read_results


def test_the_input_check_is_no_model_and_its_refusals_stand_beside_each(ledger):
    for model, count in {"tumour old": 3, "tumour new": 4}.items():
        ledger.model = model
        ledger.add(count, diagnosis="none")
    ledger.model = "gate 00000000"
    ledger.add(2, outcome="refused", diagnosis="glioma")
    ledger.store()
    by_model = diagnosed_by_model(ledger.database, read_results(ledger.database))
    figures = [(model, Concordance.of(rows)) for model, rows in by_model.items()]
    assert [(model, of.finding.cases, of.refused_tumours) for model, of in figures] == [
        ("tumour new", 4, 2),
        ("tumour old", 3, 2),
    ]
