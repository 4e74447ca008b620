"""Every model and outside product, each with its card beside its figures at this site."""

import html
from collections.abc import Iterable
from urllib.parse import urlencode

import streamlit as st

from candidscan.models.card import Metric, ModelCard
from candidscan.models.figures import (
    headline_figures,
    interval_words,
    tiers_without_false_alarms,
    value_words,
)
from candidscan.models.lineup import SiteModel, State
from candidscan.pages.models.actions import offer_actions, offer_product_removal
from candidscan.pages.models.comparing import COMPARE
from candidscan.pages.site import Site
from candidscan.pages.transparency.cards import show_card
from candidscan.pages.widgets.markup import escaped
from candidscan.pages.widgets.review_words import share_words
from candidscan.review.comparison.scoreboard import Scoreboard, rival_of
from candidscan.review.comparison.wording import verdict_words
from candidscan.review.diagnoses.wording import MEASURES, SOURCES, concordance_words
from candidscan.review.statistics.models import WITHOUT_NONE
from candidscan.service.accounts.user import User
from candidscan.service.products.register import ListedProduct

ABOUT = {
    "Set aside": "These failed, and answer nothing until you put them back.",
    "Serving": "Clinicians see these answers.",
    "In shadow": "These answer the same studies, and only admins see their answers.",
    "Outside products": "Their answers come from the PACS or the API, and only admins see them.",
    "Retired": "These answer nothing. Their figures stay.",
}
GROUPS = {State.SERVING: "Serving", State.SHADOW: "In shadow", State.RETIRED: "Retired"}
NONE_RECEIVED = "No study was received while it was registered."
NO_OTHER = "No model runs in shadow, and no outside product is registered. See **Add one**."


def show_models(site: Site, admin: User) -> None:
    models, products = site.models.all(admin), site.products.listed(admin)
    board = Scoreboard(site.database)
    groups: dict[str, list[SiteModel | ListedProduct]] = {title: [] for title in ABOUT}
    for model in models:
        state = State.SERVING if model.is_last_resort else model.state
        groups["Set aside" if model.problem else GROUPS[state]].append(model)
    for product in products:
        groups["Retired" if product.product.removed_at else "Outside products"].append(product)
    for title, members in groups.items():
        if members:
            with st.container(horizontal=True, vertical_alignment="center"):
                st.subheader(title, anchor=False, width="content")
                st.caption(ABOUT[title])
        for each in members:
            with st.container(border=True, gap="xsmall"):
                if isinstance(each, SiteModel):
                    _show_model(site, each, board, models)
                else:
                    _show_product(site, each, board, models)
    if not (any(model.shadows for model in models) or groups["Outside products"]):
        st.info(NO_OTHER)


def _show_field(board: Scoreboard, model: str) -> None:
    accuracy, counts = board.field(model)
    st.markdown("**At this site**")
    if accuracy:
        shares = {
            "Tumour studies found (sensitivity)": accuracy.sensitivity,
            "Tumour-free studies marked": accuracy.false_alarms,
            "Wrong answers": accuracy.error,
        }
        _show_table((name, share_words(share)) for name, share in shares.items())
    notes = [f"Blind reads: {accuracy.audited if accuracy else 0:,}. {counts}"]
    for source, concordance in board.concordance(model).items():
        same = concordance_words(concordance)[MEASURES["finding"]]
        notes.append(f"{SOURCES[source]}, counted apart: the same finding in {same}.")
    st.caption("  \n".join(notes))


def _show_verdict(board: Scoreboard, model: str, rival: str | None) -> str:
    """Say how it compares with the model that serves, and return those words."""
    if rival is None:
        return ""
    comparison = board.compare(model, rival)
    words = verdict_words(comparison, model, rival)
    address = "/models?" + urlencode({"view": COMPARE, "first": model, "second": rival})
    link = f'<a href="{html.escape(address)}">Compare the two</a>'
    have_met = any(paired.studies for paired in comparison.values())
    st.html(f"<p>{html.escape(words)} {link if have_met else ''}</p>")
    return words


def _show_model(site: Site, model: SiteModel, board: Scoreboard, models: list[SiteModel]) -> None:
    name, card = model.short_name, model.card
    roles = {"green": ("Serves", model.serves), "blue": ("In shadow on", model.shadows)}
    badges = (f":{c}-badge[{role} {', '.join(on)}]" for c, (role, on) in roles.items() if on)
    st.markdown(f"#### {escaped(name)} &nbsp; {' '.join(badges)}", anchors=False)
    if model.problem:
        st.warning(escaped(model.summary), icon=":material/warning:")
    elif model.is_last_resort and not model.serves:
        st.markdown(escaped(model.summary))
    could_take = [each for each in model.sequences if each not in model.serves]
    evidence = _show_verdict(board, name, rival_of(name, could_take, models)) if could_take else ""
    if card:
        on_card, at_site = st.columns(2, gap="medium")
        with on_card:
            _show_headlines(card)
        with at_site:
            _show_field(board, name)
            if waiting := site.models.waiting(name):
                st.caption(f"Studies that it has yet to answer: {waiting:,}.")
    offer_actions(site, model, evidence)
    if card:
        whole = st.expander("The whole card", key=f"card-{model.folder.name}", on_change="rerun")
        if whole.open:
            with whole:
                show_card(card, f"figures-{model.folder.name}")


def _show_headlines(card: ModelCard) -> None:
    st.markdown("**On its test cases**")
    if rows := [_headline(each) for each in headline_figures(card)]:
        _show_table(rows)
    else:
        st.caption("Its card has no figures.")
    if card.description and not card.description.can_say_none:
        st.caption(WITHOUT_NONE)
    elif lacking := tiers_without_false_alarms(card):
        st.caption(f"False alarms were not measured on the {' or '.join(lacking)} cases.")


def _headline(metric: Metric) -> tuple[str, str]:
    about = filter(None, (metric.tier, metric.sequence, f"{metric.patients:,} patients"))
    interval = f" ({interval_words(metric)})" if metric.value is not None else ""
    return f"{metric.name}: {', '.join(about)}", value_words(metric) + interval


def _show_product(
    site: Site, listed: ListedProduct, board: Scoreboard, models: list[SiteModel]
) -> None:
    product, coverage = listed.product, listed.coverage
    st.markdown(f"#### {escaped(product.name)}", anchors=False)
    maker = " ".join((product.manufacturer, product.device_model)).strip().rstrip(".")
    share = f"{coverage.answered:,} of {coverage.studies:,}"
    answered = f"In all versions, it answered {share} received studies while it was registered."
    st.markdown(escaped(f"{maker}. {answered if coverage.studies else NONE_RECEIVED}"))
    troubles = {"No answer": coverage.causes, "Objects not used": coverage.unused_objects}
    lines = [
        f"- **{what}: {count:,}.** {escaped(cause)}"
        for what, causes in troubles.items()
        for cause, count in causes.most_common()
    ]
    if lines:
        st.markdown("\n".join(lines))
    for age, version in enumerate(reversed(listed.versions)):
        number = version.model.partition(" ")[2]
        title = f"Version {number}" if number else "No version stated"
        dated = escaped(f"{title}, first seen on {version.first_seen_at:%Y-%m-%d}")
        place = st.expander(dated, not age, key=f"version-{version.model}", on_change="rerun")
        if place.open:
            about, at_site = place.columns(2, gap="medium")
            with about:
                _show_verdict(board, version.model, rival_of(version.model, (), models))
            with at_site:
                _show_field(board, version.model)
    if not product.removed_at:
        offer_product_removal(site, product.name)


def _show_table(rows: Iterable[tuple[str, str]]) -> None:
    table = [{"Figure": escaped(name), "Value": escaped(words)} for name, words in rows]
    st.table(table, hide_index=True, hide_header=True, border="horizontal")
