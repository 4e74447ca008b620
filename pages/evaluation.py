"""The "Audit a model" page: the report of `candidscan evaluate`, for uploaded files."""

import io
from dataclasses import replace
from functools import partial

import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from candidscan.bench.scoring.evaluate import Options
from candidscan.bench.scoring.evaluation_report.results import CASES_FILE, HTML_FILE, JSON_FILE
from candidscan.bench.scoring.factors import GROUP_PREFIX
from candidscan.bench.scoring.inputs.sources import Layout
from candidscan.bench.scoring.masks.lesionwise import BRATS_RULES
from candidscan.bench.scoring.uploads import example
from candidscan.bench.scoring.uploads.archive import AGAINST, MANIFEST, PREDICTIONS
from candidscan.bench.scoring.uploads.audit import MOST_CASES, MOST_MODELS, Audit, AuditRun, Request
from candidscan.bench.scoring.uploads.choices import Columns, Upload
from candidscan.data.errors import OptionError, UnreadableError
from candidscan.data.limits import COARSEST_MM, FINEST_MM
from candidscan.data.readers.files import InputFile
from candidscan.pages.site import Site
from candidscan.pages.widgets.file_transfer import Download, as_input_files, offer_downloads
from candidscan.pages.widgets.markup import escaped
from candidscan.pages.widgets.user import ask_to_sign_in, current_user
from candidscan.service.vocabulary import Role

POLL_SECONDS = 0.5
EXAMPLE_NAME = "synthetic-example.zip"
CONTROLS = {
    "--truth-column": "Column with the truth",
    "--prediction-column": "Columns with predictions",
    "--patient-column": "Column with the patient",
    "--name": "Names of the models",
    "--class": "Names of the classes",
    "--negative": "More labels for no tumour",
    "--threshold": "Threshold",
    "--region": "Regions",
    "--stacked": "Each slice of an array is a case",
}
"""The label of the control that stands for each option of the command."""
FIRST_MODEL = "The subgroups and the worst cases are those of the first model."
FORMAT = f"""
- **One table,** as CSV or a workbook, with a column for the truth and one for each model's labels
  or scores. Columns such as `age`, `sex`, `vendor` and `site` become subgroups.
- **NumPy files** with labels, scores or masks: one for the truth, and one for each model.
- **YOLO's text files:** a folder for each model. The reference is a folder of YOLO's labels, or a
  manifest. Add the pictures, since a picture without a lesion has no text file.
- **Masks:** a folder for the truth and one for each model, with the same file names.
- **A manifest and predictions,** as in the example. `{MANIFEST}` has `case_id`, and `mask` or
  `label`. `{PREDICTIONS}` has `case_id`, and any of `mask`, `label`, `lesions` and `p_<label>`.
  Paths are relative to their table, and must stay inside the upload.

Any of these may be zipped. Labels and masks are scored without their scans, but the gallery of
the worst cases shows those that you add. The limits are {MOST_CASES:,} cases and
{MOST_MODELS} models.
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
            "Score any model's predictions, compare models, and get the tables for a paper. "
            "Nothing is stored: save the report before you reload or close this tab."
        )
        request = _ask(key)
        if run := st.session_state.get(key):
            _show_run(key, run, request)


def _ask(key: str) -> Request | None:
    """Return what the controls now ask for, or None while something is lacking or wrong."""
    files = _choose_files(key)
    choices, settings, errors = st.container(), st.expander("More settings"), st.container()
    options, request = Options(), None
    try:
        with settings:
            options = _choose_options()
        if files and f"{key}-upload" not in st.session_state:
            st.session_state[f"{key}-upload"] = Upload.of(files)
        # The uploaders are empty once another page has been shown, but the upload is still here.
        if upload := st.session_state.get(f"{key}-upload"):
            with choices:
                request = _choose_parts(upload, options, st.session_state.get(f"{key}-turn", 0))
    except (OptionError, UnreadableError) as error:
        errors.error(escaped(str(error)), icon=":material/error:")
    with st.container(horizontal=True):
        if st.button("Score it", type="primary", disabled=request is None) and request:
            _start(key, request)
        if st.button("Show a synthetic example"):
            _start(key, _example(options))
    with st.expander("What you can upload"):
        st.markdown(FORMAT)
        offer_downloads(
            [Download("Save the synthetic example", EXAMPLE_NAME, example.example_zip())]
        )
    return request


def _choose_files(key: str) -> list[InputFile]:
    left, right = st.columns(2)
    forget = partial(_forget_upload, key)
    uploads = left.file_uploader(
        "Tables, NumPy files or zips",
        accept_multiple_files=True,
        key="audit-files",
        on_change=forget,
    ) + right.file_uploader(
        "Folders of masks or of YOLO's text files",
        accept_multiple_files="directory",
        key="audit-folders",
        on_change=forget,
    )
    return as_input_files(uploads)


def _choose_parts(upload: Upload, options: Options, turn: int) -> Request | None:
    """Ask which file is the reference and which hold predictions, or which columns do."""
    names, reference, predictions = list(upload.choices), upload.reference, list[str]()
    if len(names) > 1:
        left, right = st.columns([1, 2])
        reference = _select(left, "Reference", names, reference, f"audit-reference-{turn}")
        predictions = right.multiselect(
            "Predictions, one for each model",
            names,
            upload.predictions[:MOST_MODELS],
            max_selections=MOST_MODELS,
            placeholder="None, if they are columns of the reference's table",
            help=FIRST_MODEL,
            key=f"audit-predictions-{turn}",
            persist_state="session",
        )
    columns, layout = upload.columns(reference), options.layout
    if reference in upload.tables or (columns.names and not predictions):
        layout = _choose_columns(columns, layout, f"{turn}-{reference}", apart=bool(predictions))
    if reference and (predictions or (layout.truth_column and layout.prediction_columns)):
        return Request(upload, reference, tuple(predictions), replace(options, layout=layout))
    st.caption("To score them, choose the truth and at least one model's predictions.")
    return None


def _choose_columns(columns: Columns, layout: Layout, key: str, *, apart: bool) -> Layout:
    places = st.columns([1, 2] if apart else 3)
    if not apart:
        label = CONTROLS["--truth-column"]
        truth = _select(places[0], label, columns.names, columns.truth, f"audit-truth-{key}")
        models = places[1].multiselect(
            CONTROLS["--prediction-column"],
            [*columns.names, *columns.score_groups],
            columns.predictions[:MOST_MODELS],
            max_selections=MOST_MODELS,
            placeholder="One for each model",
            accept_new_options=True,
            help=f"For a model with several columns, type them as in `pred,prob_*`. {FIRST_MODEL}",
            key=f"audit-models-{key}",
            persist_state="session",
        )
        layout = replace(layout, truth_column=truth or "", prediction_columns=tuple(models))
    patient = _select(
        places[0 if apart else 2],
        CONTROLS["--patient-column"],
        columns.names,
        columns.patient,
        f"audit-patient-{key}",
        placeholder="None, if each row is a patient",
    )
    return replace(layout, patient_column=patient or "")


def _select(
    place: DeltaGenerator,
    label: str,
    names: list[str],
    likely: str | None,
    key: str,
    placeholder: str | None = None,
) -> str | None:
    """A choice that starts at the likely name, and can be emptied."""
    st.session_state.setdefault(key, likely)
    return place.selectbox(
        label, names, None, placeholder=placeholder, key=key, persist_state="session"
    )


def _choose_options() -> Options:
    def words(
        label: str, placeholder: str, note: str | None = None, separator: str = ","
    ) -> tuple[str, ...]:
        typed = st.text_input(
            label, placeholder=placeholder, help=note, key=f"audit-{label}", persist_state="session"
        )
        return tuple(part.strip() for part in typed.split(separator) if part.strip())

    def number(label: str, low: float, high: float, note: str) -> float | None:
        return st.number_input(
            label,
            low,
            high,
            None,
            format="%g",
            help=note,
            key=f"audit-{label}",
            persist_state="session",
        )

    models, labels, masks = st.columns(3)
    with models:
        names = words(CONTROLS["--name"], "ResNet, ViT", "As the report calls them, in order.")
        by = words("More columns to group by", "grade, reader")
        threshold = number(
            CONTROLS["--threshold"],
            0.0,
            1.0,
            "The lowest score that counts as a finding: 0.5 for a column of scores, and 0 for "
            "YOLO's confidence. Choose it on other cases than these.",
        )
        stacked = st.checkbox(CONTROLS["--stacked"], key="audit-stacked", persist_state="session")
    with labels:
        classes = words(CONTROLS["--class"], "none, glioma", "For the numbers 0, 1, 2 and so on.")
        note = "Type `none` if every other label is a lesion."
        negative = words(CONTROLS["--negative"], "clear, benign", note)
        regions = words(CONTROLS["--region"], "brats; solid=1,4", "Labels to score as one.", ";")
        rules = st.selectbox(
            "BraTS 2023's rules for lesion-wise scores",
            BRATS_RULES,
            key="audit-rules",
            persist_state="session",
        )
    with masks:
        note = "For masks that state none."
        pixel_mm = number("Pixel size (mm)", FINEST_MM, COARSEST_MM, note)
        slice_mm = number("Distance between slices (mm)", FINEST_MM, COARSEST_MM, note)
        nsd_mm = st.number_input(
            "NSD tolerance (mm)",
            0.0,
            COARSEST_MM,
            Options.nsd_mm,
            step=0.5,
            key="audit-nsd",
            persist_state="session",
        )
    return Options(
        nsd_mm,
        by=by,
        negative=negative,
        regions=regions,
        lesion_rules=rules,
        layout=Layout(
            classes=classes,
            names=names,
            threshold=threshold,
            stacked=stacked,
            pixel_mm=pixel_mm,
            slice_mm=slice_mm,
        ),
        option_names={flag: f"“{label}”" for flag, label in CONTROLS.items()},
    )


def _example(options: Options) -> Request:
    upload = Upload.of([InputFile.from_bytes(EXAMPLE_NAME, example.example_zip())])
    own = Options(options.nsd_mm, lesion_rules=options.lesion_rules, notes=(example.NOTE,))
    return Request(upload, MANIFEST, (PREDICTIONS, AGAINST), own)


def _forget_upload(key: str) -> None:
    """A new turn gives the choices new keys, so that they start from the new upload's names."""
    _stop(key)
    st.session_state.pop(f"{key}-upload", None)
    st.session_state[f"{key}-turn"] = st.session_state.get(f"{key}-turn", 0) + 1


def _stop(key: str) -> None:
    if run := st.session_state.pop(key, None):
        run.stop()


def _start(key: str, request: Request) -> None:
    _stop(key)
    st.session_state[key] = AuditRun(request)


def _show_run(key: str, run: AuditRun, request: Request | None) -> None:
    st.subheader(f"Report on {escaped(run.request.upload.name)}", anchor=False)
    if example.NOTE in run.request.options.notes:
        st.warning(example.NOTE, icon=":material/science:")
    elif request != run.request:
        st.info("This report uses the earlier settings. Choose “Score it” to apply the new ones.")
    if not run.outcome.done():
        _show_progress(run)
        st.button("Stop scoring", on_click=_stop, args=[key])
        return
    try:
        _show(run.outcome.result())
    except (OptionError, UnreadableError) as error:
        with st.container(border=True):
            st.error("This upload cannot be scored.", icon=":material/error:")
            st.text(str(error))


@st.fragment(run_every=POLL_SECONDS)
def _show_progress(run: AuditRun) -> None:
    if run.outcome.done():
        st.rerun()
    step = "Scoring the cases" if run.progress < 1 else "Scoring each subgroup"
    st.progress(run.progress, step if run.outcome.running() else "Waiting for other reports")


def _show(audited: Audit) -> None:
    everything = Download("Save all tables, figures and LaTeX", "report.zip", audited.archive)
    singles = (
        Download(f"Save {x}", x, audited.files[x]) for x in (HTML_FILE, CASES_FILE, JSON_FILE)
    )
    offer_downloads([everything, *singles])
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
