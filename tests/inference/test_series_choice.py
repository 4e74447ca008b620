from candidscan.inference.series_choice import SeriesChoice
from candidscan.inference.wording import study_headline
from tests.inference.answers import answer


def test_the_best_t1c_and_flair_lead_and_the_rest_is_folded_with_reasons():
    choice = SeriesChoice.of(
        [
            answer(1, "other", None, purpose="localizer"),
            answer(2, "FLAIR", "tumour"),
            answer(3, "DWI", None),
            answer(4, "T1c", "glioma", slices=5),
            answer(5, "T1c", "glioma", slices=176),
            answer(6, "T1c", "meningioma", slices=300, purpose="derived"),
            answer(7, "T2", "tumour"),
        ]
    )
    assert (choice.best, choice.others, list(choice.folded)) == ((4, 1), (3, 6), [0, 2, 5])
    assert [reason.split()[1] for reason in choice.folded.values()] == [
        "localizer,",
        "model",
        "derived",
    ]


def test_a_finding_does_not_make_a_series_the_best():
    choice = SeriesChoice.of(
        [answer(1, "T1c", "glioma", slices=12), answer(2, "T1c", "none", slices=30)]
    )
    assert choice.best == (1,)


def test_a_derived_series_is_shown_when_there_is_no_original():
    assert SeriesChoice.of(
        [answer(1, "DWI", None), answer(2, "T2", "none", purpose="derived")]
    ).best == (1,)


def test_a_study_without_any_answer_says_so():
    series = [answer(1, "DWI", None), answer(2, "other", None)]
    assert SeriesChoice.of(series).best == ()
    assert study_headline(series, [], None) == "No series could be given a finding"
