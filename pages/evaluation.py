"""The "Audit a model" page: the report of `candidscan evaluate`, for an uploaded zip."""

import io
from contextlib import suppress

import pandas as pd
import streamlit as st

from candidscan.bench.scoring.evaluate import Options
from candidscan.bench.scoring.evaluation_report import example
from candidscan.bench.scoring.evaluation_report.archive import (
    AGAINST,
    MANIFEST,
    MOST_CASES,
    PREDICTIONS,
    EvaluatedZip,
    ZipRun,
)
from candidscan.bench.scoring.evaluation_report.contents import GROUP_PREFIX
from candidscan.bench.scoring.evaluation_report.results import CASES_FILE
from candidscan.bench.scoring.masks.lesionwise import BRATS_RULES
from candidscan.data.errors import OptionError, UnreadableError
from candidscan.data.limits import COARSEST_MM
from candidscan.data.readers.files import InputFile
from candidscan.pages.site import Site
from candidscan.pages.widgets.file_transfer import Download, offer_downloads
from candidscan.pages.widgets.markup import escaped
from candidscan.pages.widgets.user import ask_to_sign_in, current_user
from candidscan.service.vocabulary import Role

POLL_SECONDS = 0.5
EXAMPLE_NAME = "synthetic-example.zip"
NEGATIVE, REGIONS = "More labels for no tumour", "Regions"
OPTION_NAMES = {"--negative": f"“{NEGATIVE}”", "--region": f"“{REGIONS}”"}
FORMAT = f"""
| In the zip | Columns |
|---|---|
| `{MANIFEST}` | `case_id`; then `mask`, `label`, `patient_id`, `image`, `pixel_mm`, and \
subgroups such as `age`, `sex`, `vendor` or `site` |
| `{PREDICTIONS}` | `case_id`; then any of `mask`, `label`, `lesions` and `p_<label>` |
| `{AGAINST}` | Optional: a second model's predictions, for a paired comparison |

Each table may be a workbook of the same name, such as `manifest.xlsx`. Paths are relative to their
table and must stay inside the zip. The scans themselves are not needed: without them, the spacing
is that of the masks or of `pixel_mm`. The limit is {MOST_CASES:,} cases.
"""


def evaluation_page(site: Site) -> None:
    """For anyone signed in. Scoring goes on while the controls are used."""
    user = current_user(site)
    if user is None or user.role is Role.GUEST:
        ask_to_sign_in(site, "Sign in to audit a model.")
        return
    key = f"audit-{user.id}"
    with st.container(horizontal_alignment="center"), st.container(width=1150):
        st.header("Audit a model", anchor=False)
        st.markdown(
            "Score any model's predictions, overall and by subgroup. "
            "Nothing is stored: the upload and its report last only as long as this tab."
        )
        options = _ask(key)
        if run := st.session_state.get(key):
            _show_run(key, run, options)


def _ask(key: str) -> Options | None:
    """The options as they now stand; None if one of them is wrong."""
    run = st.session_state.get(key)
    _restore_settings(run.options if run else Options())
    left, right = st.columns([3, 2], gap="large")
    upload = left.file_uploader(
        "A zip with a manifest and predictions", "zip", key="audit-zip", on_change=_drop, args=[key]
    )
    with right.container(horizontal=True):
        st.number_input("NSD tolerance (mm)", 0.0, COARSEST_MM, step=0.5, key="audit-nsd")
        st.text_input("More columns to group by", placeholder="grade, reader", key="audit-by")
    with right.container(horizontal=True):
        st.text_input(
            NEGATIVE,
            placeholder="clear, benign",
            key="audit-negative",
            help="Separate them with commas. Type `none` if every other label is a lesion.",
        )
        st.text_input(REGIONS, placeholder="brats; solid=1,4", key="audit-regions")
    right.selectbox("BraTS 2023's rules for lesion-wise scores", BRATS_RULES, key="audit-rules")
    try:
        options = _options()
    except OptionError as error:
        options = None
        st.error(escaped(str(error)), icon=":material/error:")
    with left.container(horizontal=True):
        has_zip = bool(upload or (run and not _is_example(run)))
        st.button("Score it", type="primary", disabled=not has_zip, on_click=_start, args=[key])
        st.button("Show a synthetic example", on_click=_start_example, args=[key])
    with st.expander("What goes in the zip"):
        st.markdown(FORMAT)
        offer_downloads(
            [Download("Save the synthetic example", EXAMPLE_NAME, example.example_zip())]
        )
    return options


def _restore_settings(options: Options) -> None:
    """Fill the controls, which Streamlit empties once another page has been shown."""
    settings = {
        "nsd": options.nsd_mm,
        "by": ", ".join(options.by),
        "negative": ", ".join(options.negative),
        "regions": "; ".join(options.regions),
        "rules": options.lesion_rules,
    }
    for name, value in settings.items():
        st.session_state.setdefault(f"audit-{name}", value)


def _options() -> Options:
    def parts(name: str, separator: str) -> tuple[str, ...]:
        typed = st.session_state[f"audit-{name}"].split(separator)
        return tuple(part.strip() for part in typed if part.strip())

    return Options(
        st.session_state["audit-nsd"],
        by=parts("by", ","),
        negative=parts("negative", ","),
        regions=parts("regions", ";"),
        lesion_rules=st.session_state["audit-rules"],
        option_names=OPTION_NAMES,
    )


def _is_example(run: ZipRun) -> bool:
    return example.NOTE in run.options.notes


def _drop(key: str) -> None:
    if run := st.session_state.pop(key, None):
        run.stop()


def _start(key: str) -> None:
    with suppress(OptionError):  # shown beside the controls
        if upload := st.session_state["audit-zip"]:
            _run(key, InputFile.from_bytes(upload.name, upload.getvalue()), _options())
        elif run := st.session_state.get(key):  # the uploader is empty after another page
            _run(key, run.upload, _options())


def _start_example(key: str) -> None:
    nsd_mm, rules = st.session_state["audit-nsd"], st.session_state["audit-rules"]
    options = Options(nsd_mm, lesion_rules=rules, notes=(example.NOTE,))
    _run(key, InputFile.from_bytes(EXAMPLE_NAME, example.example_zip()), options)


def _run(key: str, upload: InputFile, options: Options) -> None:
    _drop(key)
    st.session_state[key] = ZipRun(upload, options)


def _show_run(key: str, run: ZipRun, options: Options | None) -> None:
    st.subheader(f"Report on {escaped(run.upload.name)}", anchor=False)
    if _is_example(run):
        st.warning(example.NOTE, icon=":material/science:")
    elif options != run.options:
        st.info("This report uses the earlier settings. Choose “Score it” to apply the new ones.")
    if not run.outcome.done():
        _show_progress(run)
        st.button("Stop scoring", on_click=_drop, args=[key])
        return
    try:
        _show(run.outcome.result())
    except UnreadableError as error:
        with st.container(border=True):
            st.error("This zip cannot be scored.", icon=":material/error:")
            st.text(str(error))


@st.fragment(run_every=POLL_SECONDS)
def _show_progress(run: ZipRun) -> None:
    if run.outcome.done():
        st.rerun()
    step = "Scoring the cases" if run.progress < 1 else "Scoring each subgroup"
    st.progress(run.progress, step if run.outcome.running() else "Waiting for other reports")


def _show(audited: EvaluatedZip) -> None:
    offer_downloads(
        Download(f"Save {name}", name, content) for name, content in audited.files.items()
    )
    report, cases = st.tabs(["Report", "Cases"])
    report.html(audited.body)
    with cases:
        _explore(audited.files[CASES_FILE])


@st.fragment
def _explore(content: bytes) -> None:
    header = pd.read_csv(io.BytesIO(content), nrows=0)
    groups = [name for name in header if name.startswith(GROUP_PREFIX)]
    texts = dict.fromkeys(["case_id", "patient_id", *groups], str)
    cases = pd.read_csv(io.BytesIO(content), dtype=texts).dropna(axis=1, how="all")
    levels = {
        f"{name.removeprefix(GROUP_PREFIX).replace('_', ' ')}: {level}": (name, level)
        for name in cases
        if name in groups and cases[name].nunique() > 1
        for level in sorted(cases[name].dropna().unique())
    }
    for chosen in st.multiselect("Only cases in all of these groups", levels):
        cases = cases[cases[levels[chosen][0]] == levels[chosen][1]]
    st.caption(f"{len(cases):,} cases of {cases.patient_id.nunique():,} patients.")
    st.dataframe(cases.sort_values("dice") if "dice" in cases else cases, hide_index=True)
