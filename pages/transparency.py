"""The Transparency page. It needs no login, and shows nothing that was uploaded here."""

import streamlit as st

from models.card import FEWEST_PATIENTS, ModelCard
from models.figures import interval_words, sample_words, value_words
from models.tier import Tier
from pages.site import Site

TIERS = {
    Tier.DEVELOPMENT: (
        "Development",
        "Held-out patients of the training sources: the same hospitals, scanners and outlining "
        "habits. Read these as a best case, not as real-world accuracy.",
    ),
    Tier.EXTERNAL: (
        "External",
        "Sources that nothing was trained, tuned or chosen on. These are closer to what to "
        "expect at another hospital.",
    ),
}
NO_FIELD_ACCURACY = (
    "**No field accuracy has been measured yet.** Nobody knows how often these models are right "
    "on the scans uploaded here. Reports of incorrect results do not tell us, because people "
    "report only what they notice."
)
HOW_TO_READ = f"""
- **95% interval.** The range that the figure could plausibly take with other patients of the same
  source. It resamples patients, not slices, and says nothing of other hospitals. With fewer than
  {FEWEST_PATIENTS} patients, a card gives the count and “too few to tell”.
- **Raw score.** The number beside a result is the network's own output, from 0 to 1. It is not
  calibrated: 0.95 does not mean right 95 times in 100.
"""
WHY_LOWER = """
- **Familiar images.** Test patients come from the same few collections as the training patients.
  A network can learn a collection's look instead of the disease: here, every meningioma and
  pituitary tumour comes from one source.
- **Other scanners and protocols.** Field strength, slice thickness, contrast timing and motion
  change how the same tumour looks.
- **Screenshots and photos.** Compression, arrows, lettering and an unknown window remove or fake
  what the model relies on.
- **Other patients.** The model learned three tumour types, almost only in adults. Metastases,
  strokes, infections, and changes after treatment can be marked and given one of those names.
- **Chosen slices.** The slices behind the type figure were picked because they show a tumour.
  Most slices of a real study show none, and each is a chance for a false mark.
- **Few healthy people.** Most tumour-free test slices come from patients with a tumour elsewhere.
  False alarms on healthy people's FLAIR and contrast T1 studies are not measured.
"""


def transparency_page(site: Site) -> None:
    with st.container(horizontal_alignment="center"), st.container(width=1000):
        st.header("How far can these models be trusted?", anchor=False)
        st.warning(NO_FIELD_ACCURACY, icon=":material/warning:")
        cards = site.pipeline.cards
        for tab, card in zip(st.tabs([card.title for card in cards]), cards, strict=True):
            with tab:
                _show_card(card)
        st.subheader("Why real-world results are lower", anchor="why-lower")
        st.markdown(WHY_LOWER)
        st.subheader("How to read each metric", anchor="how-to-read")
        meanings = {metric.name: metric.meaning for card in cards for metric in card.metrics}
        lines = (f"- **{name}.** {meaning}" for name, meaning in meanings.items())
        st.markdown("\n".join(lines) + HOW_TO_READ)


def _show_card(card: ModelCard) -> None:
    st.markdown(card.intended_use)
    for tier, (title, explanation) in TIERS.items():
        st.markdown(f"**{title}.** {explanation}")
        rows = [
            {
                "Measured on": metric.population,
                "Measure": metric.name,
                "Result": f"**{value_words(metric)}**",
                "95% interval": interval_words(metric),
                "Sample": sample_words(metric),
            }
            for metric in card.metrics
            if metric.tier is tier
        ]
        if rows:
            st.table(rows, hide_index=True, border="horizontal")
        else:
            st.caption("Not measured.")
    st.markdown("**Field.** This site's own reviewed uploads: not measured.")
    st.markdown("**Limits**\n" + "\n".join(f"- {limit}" for limit in card.limits))
    with st.expander("Method, training data and terms"):
        st.markdown(card.method)
        for source in card.sources:
            st.markdown(f"- **{source.name}**, {source.patients} patients: {source.credit}")
        st.markdown(card.terms)
        st.caption(f"Weights SHA-256: `{card.weights_sha256}`")
