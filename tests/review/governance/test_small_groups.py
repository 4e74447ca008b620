import json
from itertools import chain

from hypothesis import given
from hypothesis import strategies as st

from candidscan.review.statistics.small_groups import hidden_groups, shown_counts
from tests.governed import NEW, OLD


def test_a_small_count_takes_the_next_smallest_with_it():
    counts = {"glioma": 40, "meningioma": 12, "pituitary": 3, "tumour": 0}
    assert shown_counts(counts) == counts | {"meningioma": None, "pituitary": None}
    assert shown_counts({"a": 40, "b": 6, "c": 5}) == {"a": 40, "b": None, "c": None}
    assert shown_counts({"a": 10, "b": 10}) == {"a": 10, "b": 10}
    assert shown_counts({"a": 9, "b": 0}) == {"a": None, "b": None}


@given(st.lists(st.tuples(st.integers(0, 25), st.integers(0, 25)), max_size=6))
def test_neither_what_is_shown_nor_the_rest_of_the_total_is_a_small_group(sizes):
    groups = dict(zip("abcdef", sizes, strict=False))
    hidden = hidden_groups(groups)
    shown = [parts for name, parts in groups.items() if name not in hidden and any(parts)]
    rest = [sum(groups[name][part] for name in hidden) for part in (0, 1)]
    assert not [size for size in chain(*shown, rest if shown else []) if 0 < size < 10]


def test_a_few_marks_are_given_away_by_no_part_of_the_report(ledger):
    ledger.add(57, read="none", diagnosis="none")
    ledger.add(3, label="glioma", read="glioma", diagnosis="glioma")
    report = ledger.report().as_json()
    assert report["studies"]["analysed"] == 60
    assert not any([*report["findings"].pop("by_label").values(), *report["findings"].values()])
    assert report["scanners"][0]["marked_share"] is None
    for of in (report["field_accuracy"], report["concordance"]["stated"]):
        for figures in (of["overall"], of["by"]["scanner"][OLD]):
            assert 60 in figures.values()
            assert (figures["sensitivity"], figures["specificity"]) == (None, None)


def test_a_small_scanner_cannot_be_had_by_subtraction(ledger):
    for scanner, count in {OLD: 30, NEW: 12, "third": 2}.items():
        for label in ("none", "glioma"):
            ledger.add(count, scanner=scanner, label=label, read=label, diagnosis=label)
    report = ledger.report()
    scanners = {each.name: each for each in report.scanners}
    assert [each.studies for each in scanners.values()] == [60, 24, None]
    assert [bool(each.marked_share) for each in scanners.values()] == [True, False, False]
    assert all("third" not in step.by_scanner for step in report.course)
    for of in (report.field_accuracy, report.concordance["stated"]):
        shown = {name for name, own in of.by["scanner"].items() if any(vars(own).values())}
        assert shown == {OLD}


def test_under_ten_studies_show_their_totals_and_nothing_else(ledger):
    ledger.add(9, label="glioma", read="glioma", diagnosis="glioma", sex="F", age_years=17)
    report = ledger.report()
    assert report.studies.analysed == 9
    assert (report.turnaround.to_result, report.drift.found) == (None, None)
    assert set(report.findings.by_label.values()) == {None}
    text = json.dumps(report.as_json())
    assert not [word for word in ("female", "under 18", '"value"') if word in text]
