"""The choices above the upload form. All but the reference outlast a reload."""

import streamlit as st

from candidscan.inference.supplied import Supplied
from candidscan.pages.analyze.options import AFTER_TREATMENT, CHILD, CONSENTS, READ_FIRST
from candidscan.pages.site import Site
from candidscan.pages.widgets.stored_values import WidgetOptions, bound, save_edits
from candidscan.service.accounts.user import User
from candidscan.service.jobs.inbox import LONGEST_REFERENCE, Order
from candidscan.service.storage.tables import UploadPreference
from candidscan.service.vocabulary import Consent

REFERENCE_HELP = (
    "Your own name for this upload, such as an order number. It is never shown again, since only "
    "a keyed hash is kept. Search for it in History."
)


def ask_for_options(site: Site, user: User, turn: int) -> Order:
    """What is said of the patient is kept in the link, so that the next patient starts without it.

    A tab reads the stored preference once: another tab must not change what an upload consents to.
    The reference is emptied with each `turn`.
    """
    save_edits(site)
    own: UploadPreference = st.session_state.setdefault("preference", site.preferences.of(user))

    def preferred(name: str) -> WidgetOptions:
        def save(value: object, by: User) -> None:
            setattr(own, name, value)
            site.preferences.change(by, **{name: value})

        return bound(site, name, getattr(own, name), save)

    with st.container(horizontal=True, gap="medium"):
        after_treatment, child = (
            st.checkbox(choice.label, key=key, help=choice.help, bind="query-params")
            for key, choice in {"after_treatment": AFTER_TREATMENT, "child": CHILD}.items()
        )
        hidden = st.toggle(
            READ_FIRST.label, own.read_first, help=READ_FIRST.help, **preferred("read_first")
        )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        consent = st.segmented_control(
            "This scan may be kept",
            list(Consent),
            default=Consent(own.consent),
            required=True,
            format_func=lambda each: CONSENTS[each].label,
            **preferred("consent"),
        )
        days = site.policies.current.retention_days
        limit = f" This site deletes every case after {days} days." if days else ""
        st.caption(CONSENTS[consent].help + limit)
        reference = st.text_input(
            "Reference (optional)",
            max_chars=LONGEST_REFERENCE,
            key=f"reference-{turn}",
            help=REFERENCE_HELP,
            autocomplete="off",
            width=200,
        )
    supplied = Supplied(after_treatment=after_treatment, child=child)
    return Order(supplied=supplied, answer_hidden=hidden, consent=consent, reference=reference)
