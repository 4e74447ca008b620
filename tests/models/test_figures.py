import pytest

from candidscan.models.bundle import SHIPPED, TUMOUR, Bundle
from candidscan.models.figures import figures_for, mark_meaning, mark_meaning_words

CARD = Bundle.open(SHIPPED / TUMOUR).card


def with_headline(found, marked):
    metrics = [
        CARD.metrics[0].model_copy(
            update={"heads_card": True} | dict(zip(("value", "low", "high"), each, strict=True))
        )
        for each in (found, marked)
    ]
    return CARD.model_copy(update={"metrics": tuple(metrics)})


def test_what_a_mark_means_is_that_of_a_thousand_counted_studies():
    """Of 100 with a tumour 90 are marked, and of 900 without, 90 too."""
    card = with_headline((0.9, 0.8, 1), (0.1, 0, 0.2))
    assert mark_meaning(card)[10] == pytest.approx((90 / 180, 80 / 260, 1))
    assert "31% to 100% where tumours are 10 in 100" in mark_meaning_words(card)


def test_too_few_studies_give_a_mark_no_meaning():
    assert mark_meaning_words(with_headline((0.9, 0.8, 1), (None, None, None))) == ""


@pytest.mark.parametrize("sequence", ["T1c", "FLAIR", "T2"])
def test_whole_studies_head_the_card_on_every_sequence(sequence):
    names = list(dict.fromkeys(each.name for each in figures_for(CARD, sequence, "in_scope")))
    assert names[:2] == ["Tumour studies found", "Tumour-free studies marked"]
