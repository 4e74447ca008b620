"""What an admin can do with a model or a product."""

from collections.abc import Callable

import streamlit as st

from candidscan.models.lineup import SiteModel, State
from candidscan.pages.site import Site
from candidscan.pages.widgets.markup import escaped
from candidscan.pages.widgets.user import act
from candidscan.service.accounts.user import User

TURN = "models-turn"
PROMOTE = "From the next scan on, clinicians see the answers of {} for {}. You can roll it back."
ROLL_BACK = "{} stops serving from the next scan on, and whatever served before it takes over."
RUN = "{} answers the stored cases that were given for review, in the background."
REMOVE = "The files of {} are deleted for good. Its stored answers and figures stay."
REMOVE_PRODUCT = "Nothing more that {} sends is taken. Its stored answers and figures stay."


def offer_actions(site: Site, model: SiteModel, evidence: str) -> None:
    """`evidence` says how it compares with the model that serves, for whoever would promote it."""
    models, name, key = site.models, model.short_name, model.folder.name

    def at_once(label: str, change: Callable[[User, str], str]) -> None:
        st.button(label, f"{label}-{key}", on_click=act(site, lambda admin: change(admin, name)))

    def after_asking(label: str, question: str, change: Callable[[User, str], str]) -> None:
        _ask_first(site, label, question, key, lambda admin: change(admin, name))

    def run_on_stored(admin: User, name: str) -> str:
        return f"Stored cases for {name} to answer: {models.run_on_stored(admin, name):,}."

    with st.container(horizontal=True):
        if model.problem and model.card:
            at_once("Put back", models.resume)
        if not model.problem and model.serves != model.sequences:
            question = PROMOTE.format(name, ", ".join(model.sequences))
            after_asking("Promote", f"{question} {evidence}", models.promote)
        if model.serves and model.can_roll_back:
            after_asking("Roll back", ROLL_BACK.format(name), models.roll_back)
        if model.state is not State.RETIRED and (model.shadows or not model.is_shipped):
            after_asking("Run on stored cases", RUN.format(name), run_on_stored)
        if model.shadows:
            at_once("Take out of shadow", models.retire)
        elif model.state is State.RETIRED and not model.problem:
            at_once("Put in shadow", models.shadow)
        if not model.is_shipped:
            serving = " It stops serving." if model.serves else ""
            after_asking("Remove", REMOVE.format(name) + serving, models.remove)


def offer_product_removal(site: Site, name: str) -> None:
    def remove(admin: User) -> str:
        site.products.remove(admin, name)
        return f"Removed {name}."

    _ask_first(site, "Remove", REMOVE_PRODUCT.format(name), f"product-{name}", remove)


def _ask_first(
    site: Site, label: str, question: str, key: str, deed: Callable[[User], str]
) -> None:
    turn = st.session_state.setdefault(TURN, 0)

    def confirmed(admin: User) -> str:
        st.session_state[TURN] = turn + 1  # a new popover is a closed one
        return deed(admin)

    with st.container(width="content", key=f"asking-{label}-{key}-{turn}"), st.popover(label):
        st.markdown(escaped(question), width=320)
        yes = f"Yes, {label.lower()}"
        st.button(yes, f"{label}-{key}", on_click=act(site, confirmed), type="primary")
