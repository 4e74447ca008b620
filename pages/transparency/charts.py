"""The Charts tab: one experiment at a time, with what it shows and how to read it."""

from collections.abc import Callable
from functools import partial

import pandas as pd
import streamlit as st
from plotly.graph_objects import Figure

from candidscan.bench.cards.evidence import confidence
from candidscan.bench.cards.evidence.stored import Evidence
from candidscan.bench.running.damage import DAMAGES
from candidscan.bench.scoring.metrics import BY_KEY
from candidscan.bench.stored_results import ABLATION_DESIGN, SUBGROUPS_FILE, TRANSFER_DESIGN
from candidscan.models.card import FEWEST_PATIENTS
from candidscan.models.tier import Tier
from candidscan.pages.transparency import plots

Plot = Callable[[pd.DataFrame], Figure]

SMALL = "These are small networks trained for the experiment, not the model in use."
OTHER_MODELS = "Not measured for the models in use."
SUBGROUPS = (
    "The tumour model in each group, with 95% intervals. An orange diamond differs from all cases "
    "by more than chance, allowing for the many groups searched. Groups overlap with sources, so a "
    "gap need not be caused by its factor. The evaluation under Downloads has intersections."
)
RELIABILITY = (
    "Is the stated error risk true? Findings are grouped by their stated chance of being right, "
    "which is 1 minus the error risk, and types by their probability. On the diagonal, 80% means "
    "right 80 times in 100; below it, the model is too sure. Bins of under "
    f"{FEWEST_PATIENTS} patients are left out, and small points are rough."
)
RISK = (
    "Could we do better by answering less often? Each curve keeps the findings with the lowest "
    "error risk first, or for comparison those that the input check finds most familiar, and shows "
    "how many of them are wrong. A curve that rises to the right foretells errors; a flat one does "
    "not. The left end rests on few findings."
)
FUSION = (
    "What reading a study's sequences together gains or loses, against each sequence alone and "
    "against keeping every mark of both. Lines are 95% intervals."
)
LOCATION = (
    "How often series are registered and a lesion is placed correctly, on scans that were moved by "
    "a known amount and on lesions whose place is known. Lines are 95% intervals."
)
STRESS = (
    "Single test slices of the training sources, ever more damaged by simulation. We want refusals "
    "and cautions to rise as right answers fall, so that “wrong, yet in scope” stays low."
)
DISEASES = (
    "Teaching images that no model was fitted on, by their published diagnosis. Each row is one "
    "patient, so read them as examples, not rates. A picture need not show the lesion."
)
SHORTCUTS = (
    "How much can be told without the lesion, on test patients. Whatever beats the commonest "
    "answer is a shortcut that this data allows, or anatomy: a pituitary tumour has only one place."
    " Here the network runs without the input check and must name a type even where it marks "
    "nothing, so it scores higher than on the card, where such a slice counts as wrong."
)
LEAKAGE = (
    "The same slices, scored by networks that did or did not train on other slices of the same "
    f"patient. Training on boxes is a control with weaker labels. {SMALL}"
)
TRANSFER = f"Dice of networks trained on one dataset, or on all, and tested on each. {SMALL}"
ABLATION = f"Dice when a step of the training recipe is left out. {SMALL}"


@st.fragment
def show_charts(evidence: Evidence) -> None:
    summary = partial(_summary, evidence)
    charts = {
        "Subgroups": partial(_subgroups, evidence),
        "Reliability": partial(_confidence, evidence, RELIABILITY, plots.reliability),
        "Risk and coverage": partial(_confidence, evidence, RISK, plots.risk_and_coverage),
        "Whole study": partial(_fusion, evidence),
        "Location": partial(summary, "location", LOCATION, plots.location),
        "Damaged images": partial(_stress, evidence),
        "Other diseases": partial(summary, "diseases", DISEASES, plots.diseases),
        "Shortcuts": partial(summary, "shortcuts", SHORTCUTS, plots.shortcuts),
        "Leakage": partial(summary, "leakage", LEAKAGE, plots.leakage),
        "Transfer": partial(summary, "transfer", TRANSFER, partial(plots.matrix, TRANSFER_DESIGN)),
        "Ablation": partial(summary, "ablation", ABLATION, partial(plots.matrix, ABLATION_DESIGN)),
    }
    chosen = st.pills(
        "Chart", charts, default="Subgroups", required=True, label_visibility="collapsed"
    )
    charts[chosen]()


def _show(explanation: str, table: pd.DataFrame | None, plot: Plot) -> None:
    if table is None:
        st.info(OTHER_MODELS)
        return
    figure = plot(table)
    st.markdown(explanation)
    st.plotly_chart(figure, height=figure.layout.height, config={"displayModeBar": False})


def _summary(evidence: Evidence, name: str, explanation: str, plot: Plot) -> None:
    _show(explanation, evidence.table(name), plot)


def _confidence(evidence: Evidence, explanation: str, plot: Plot) -> None:
    _show(explanation, confidence.card_cases(evidence.bundles[0]), plot)


def _stress(evidence: Evidence) -> None:
    damages = {damage.name.capitalize(): damage for damage in DAMAGES}
    damage = damages[st.selectbox("Damage", damages, width=200)]
    _summary(evidence, "stress", STRESS, partial(plots.stress, damage))


def _fusion(evidence: Evidence) -> None:
    table = evidence.table("fusion")
    measure = "" if table is None else st.selectbox("Measure", table.measure.unique(), width=300)
    _show(FUSION, table, partial(plots.fusion, measure))


def _subgroups(evidence: Evidence) -> None:
    with st.container(horizontal=True):
        tier = st.selectbox("Tier", list(Tier), format_func=str.capitalize, width=200)
        table = evidence.table("subgroups", f"{tier}/{SUBGROUPS_FILE}")
        keys = BY_KEY if table is None else table.metric.unique()
        metrics = {BY_KEY[key].name: BY_KEY[key] for key in keys}
        metric = metrics[st.selectbox("Metric", metrics, width=300)]
    _show(
        f"{SUBGROUPS}\n\n**{metric.name}.** {metric.meaning}",
        table,
        partial(plots.subgroups, metric),
    )
