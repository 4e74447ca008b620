"""A first screen to read in a minute, then where the model fails. Detail opens on request."""

from pathlib import Path

import streamlit as st

from candidscan.bench.cards.evidence.confidence import confidence_charts
from candidscan.bench.cards.evidence.downloads import ARCHIVE_FILE
from candidscan.bench.cards.evidence.experiments import EXPERIMENTS, experiment_charts
from candidscan.bench.cards.evidence.headline import PEOPLE, PLACES, Headline, Hundred, headlines
from candidscan.bench.cards.evidence.reasons import Reason, learned, reasons
from candidscan.bench.cards.evidence.stored import ALL_STUDIES, WRONG, Evidence, metric_charts
from candidscan.models.card import ModelCard
from candidscan.models.sources import SEQUENCE_NAMES
from candidscan.pages.site import Site
from candidscan.pages.transparency.cards import show_card
from candidscan.pages.transparency.charts import capitalized, show_charts, show_chosen
from candidscan.pages.transparency.field import METHOD, field_figures, public_field
from candidscan.pages.transparency.files import ROUTE
from candidscan.pages.widgets.markup import escaped, show_template
from candidscan.review.field_accuracy.accuracy import PublishedField

STYLES = Path(__file__).parents[1] / "assets" / "transparency.css"
# Streamlit scrolls to a linked heading as soon as it draws it, when the page is still too short.
TO_THE_LINKED_SECTION = (
    "<script>document.getElementById(location.hash.slice(1))?.scrollIntoView()</script>"
)
PURPOSE = (
    "It outlines tumours on brain MRI of adults, and can name three types: glioma, meningioma and "
    "pituitary tumour. It looks for no other disease."
)
ALWAYS_A_TUMOUR = (
    "**This model cannot say “no tumour”.** It names a tumour on every scan, even one of a healthy "
    "person, so its answer is no sign that a tumour is there. Expect it to do worse in real use "
    "than in these tests."
)
TIERS = (
    "A study is one MRI examination. Familiar hospitals are those that the model learned from. "
    "Each bar is a 95% interval, which is wide where patients are few."
)
SECTIONS = (
    "[Where it fails](#where-it-fails) · [At this site](#field) · [Model cards](#model-cards) · "
    "[Evidence](#evidence)"
)
NOT_YET = (
    "Nobody knows yet how often the model is right here, as people report only the mistakes that "
    "they notice. To find out, readers judge random studies blind, without its answer. "
    "**Blind reads still missing: {}.**"
)
WORKING_ON = (
    "We aim to miss fewer tumours, raise fewer false alarms, and tell rare tumours from common "
    "ones. We need scans of children, of treated tumours, and of tumour-free people elsewhere."
)
DOWNLOAD = (
    "One zip holds the cards, the result of every test case, a key to every column, and a script "
    "that recomputes the headline figures."
)


def transparency_page(site: Site) -> None:
    added = {sequence: model.card for sequence, model in site.pipeline.added().items()}
    field = public_field(site)
    evidence = Evidence(site.pipeline.bundles, serving=added, field=field_figures(field))
    st.html(STYLES)
    with st.container(horizontal_alignment="center"), st.container(width=1140, key="transparency"):
        top = st.container(horizontal=True, horizontal_alignment="distribute")
        top.title("How far can this model be trusted?", anchor="summary", width="content")
        top.markdown(SECTIONS, width="content")
        headline = _show_summary(evidence)
        st.header("Where it fails", anchor="where-it-fails")
        if added:
            st.markdown("These reasons were measured on the tumour model, not on an added one.")
        for reason in reasons(evidence):
            _show_reason(evidence, reason)
        _show_field(evidence, field, headline.card)
        st.header("Model cards", anchor="model-cards")
        for card in evidence.cards:
            _show_card_on_request(card)
        past, future = st.container(key="outlook").columns(2, gap="large")
        past.header("What we have learned from real uploads", anchor="learned")
        past.markdown(learned(evidence))
        future.header("What we are working on", anchor="working-on")
        future.markdown(WORKING_ON)
        st.header("Evidence", anchor="evidence")
        st.markdown(DOWNLOAD)
        st.link_button("Download the evidence", f"{ROUTE}/{ARCHIVE_FILE}", type="primary")
    st.html(TO_THE_LINKED_SECTION, unsafe_allow_javascript=True)


def _show_summary(evidence: Evidence) -> Headline:
    choices = headlines(evidence)
    chosen = next(iter(choices))
    if len(choices) > 1:
        label = "Several models serve here. Show the figures for:"
        chosen = st.radio(label, choices, format_func=capitalized, horizontal=True)
    headline = choices[chosen]
    card, sequence = headline.card, headline.sequence
    if card.description and sequence:
        read = card.description.sequences if card.description.together else (sequence,)
        names = " with ".join(SEQUENCE_NAMES[each] for each in read)
        reads = f"The added model **{escaped(card.name)}** reads {names} here."
        st.markdown(f"{reads} Intended use: {escaped(card.intended_use)}")
        if not card.description.can_say_none:
            st.warning(ALWAYS_A_TUMOUR)
            show_charts(*metric_charts([x for x in card.metrics if x.sequence is sequence]))
            return headline
    else:
        st.markdown(PURPOSE)
    found, marked = headline.pair
    wrong = evidence.at_site(card, sequence or ALL_STUDIES, WRONG)
    show_template("headline", found=found, marked=marked, wrong=wrong, place=PLACES[headline.tier])
    tiers, people = st.container(key="pictures").columns(2, gap="large")
    with tiers:
        st.header("Tests and real use, side by side", anchor="side-by-side")
        show_charts(*headline.charts)
    with people:
        st.header(f"What that means for {PEOPLE} people", anchor="people")
        _show_hundred(headline)
    st.caption(TIERS)
    return headline


@st.fragment
def _show_hundred(headline: Headline) -> None:
    found, marked = headline.pair
    if not (found.interval and marked.interval):
        st.markdown("This picture needs both figures, each from enough patients.")
        return
    tumours = st.slider(
        "How many of them have a tumour?", 1, PEOPLE - 1, 10, key="tumours", bind="query-params"
    )
    hundred = Hundred.of(tumours, found.interval, marked.interval)
    show_template("hundred", hundred=hundred, place=PLACES[headline.tier], unit=marked.unit)


@st.fragment
def _show_reason(evidence: Evidence, reason: Reason) -> None:
    with st.container(border=True, gap="xsmall"):
        words, chart = st.columns([2, 3], gap="medium")
        words.subheader(reason.title, anchor=reason.anchor)
        words.markdown(reason.sentence)
        with chart:
            show_charts(reason.chart)
        detail = st.expander("Detail", key=reason.anchor, bind="query-params", type="compact")
        if detail.open:
            with detail:
                _show_detail(evidence, reason)


def _show_detail(evidence: Evidence, reason: Reason) -> None:
    """Each part opens on its own, since together they fill several screens."""
    st.markdown(reason.detail)
    if charts := metric_charts(evidence.metrics(*reason.metrics)):
        with st.expander("Figures from the model cards"):
            show_charts(*charts)
    if reason.shows_confidence:
        with st.expander("Stated chances, and what happened"):
            show_chosen(confidence_charts(evidence.bundles[0]), "confidence")
    for name in reason.experiments:
        with st.expander(f"Experiment: {EXPERIMENTS[name].title}"):
            st.markdown(EXPERIMENTS[name].about)
            show_chosen(experiment_charts(evidence, name), f"experiment-{name}")


def _show_field(evidence: Evidence, field: PublishedField, card: ModelCard) -> None:
    st.header("Field accuracy at this site", anchor="field")
    if missing := field.reads_missing(card.short_name):
        st.markdown(NOT_YET.format(missing))
        return
    reads = field.by_model[card.short_name].audited
    st.markdown(f"Readers have checked {reads:,} random studies without seeing the model's answer.")
    with st.expander("Figures by sequence and verdict, and the method"):
        show_charts(*evidence.field_charts(card))
        st.caption(METHOD)


@st.fragment
def _show_card_on_request(card: ModelCard) -> None:
    opened = st.expander(escaped(card.title), key=f"card-{card.name}", bind="query-params")
    if opened.open:
        with opened:
            show_card(card, f"figures-{card.name}")
