"""The stress test's summary and figure, from its stored per-slice results."""

from pathlib import Path

import pandas as pd

from candidscan.bench.cards.outcomes import is_wrong
from candidscan.bench.charts import BLUE, GREEN, GREY, ORANGE, PINK, as_svg, new_chart
from candidscan.bench.running.damage import DAMAGES
from candidscan.bench.scoring.overlap import COUNTS, dice
from candidscan.bench.scoring.resampling import Resamples
from candidscan.bench.scoring.statistics import ratio
from candidscan.bench.stored_results import CASES_FILE, FIGURE_FILE, NAMES, SUMMARY_FILE
from candidscan.data.tables.spreadsheet import write_frame
from candidscan.inference.analysis import Verdict

CLEAN = "clean"
RIGHT, DICE, REFUSED, CAUTIONED = "right answer", "Dice", "refused", "given caution"
UNWARNED, OOD_SCORE = "wrong, yet in scope", "mean ood_score"
COLOURS = {RIGHT: BLUE, DICE: GREEN, REFUSED: GREY, CAUTIONED: PINK, UNWARNED: ORANGE}


def summarize_stress(folder: Path) -> pd.DataFrame:
    """Return each measure at each strength of each damage.

    Each curve starts from the same clean slices. No answer counts as not right.
    """
    cases = pd.read_csv(folder / CASES_FILE, dtype=NAMES)
    cases = cases.reindex(columns=cases.columns.union(COUNTS))
    answered, wrong = cases.label.notna(), is_wrong(cases)
    values = {
        RIGHT: answered & ~wrong,
        DICE: dice(cases).where(cases.true_px > 0),
        REFUSED: cases.verdict == Verdict.REFUSED,
        CAUTIONED: cases.verdict == Verdict.CAUTION,
        UNWARNED: answered & wrong & (cases.verdict == Verdict.IN_SCOPE),
        OOD_SCORE: cases.ood_score,
    }
    resamples, rows = Resamples(cases.patient_id), []
    for damage in DAMAGES:
        for level, strength in enumerate((None, *damage.strengths)):
            among = (cases.level == level) & cases.damage.isin((CLEAN, damage.name))
            for measure, each in values.items():
                draws = resamples.draw(ratio(each.to_numpy(float), 1), among.to_numpy())
                figure = draws.figure(is_share=each.dtype == bool)
                condition = {"damage": damage.name, "level": level, "strength": strength}
                rows.append(condition | {"measure": measure} | figure.model_dump())
    return pd.DataFrame(rows).astype(dict.fromkeys(("value", "low", "high"), float))


def draw_stress(folder: Path) -> None:
    summary = summarize_stress(folder)
    write_frame(folder / SUMMARY_FILE, summary)
    figure, panels = new_chart(13, 6.4, columns=4, rows=2)
    for axes, damage in zip(panels, DAMAGES, strict=False):
        for measure, colour in COLOURS.items():
            curve = summary[(summary.damage == damage.name) & (summary.measure == measure)]
            axes.plot(curve.level, curve.value, color=colour, marker=".", label=measure)
            axes.fill_between(curve.level, curve.low, curve.high, color=colour, alpha=0.12, lw=0)
        axes.set_xticks(curve.level, [CLEAN, *(f"{each:g}" for each in damage.strengths)])
        axes.set(title=damage.name.capitalize(), xlabel=damage.unit, ylim=(0, 1))
    patients = summary.patients.max()
    title = f"{summary.cases.max()} slices, {patients} patients"
    title += "\nBands are 95% intervals" if summary.value.notna().any() else "\nToo few to tell"
    panels[-1].axis("off")
    panels[-1].legend(*axes.get_legend_handles_labels(), loc="center", frameon=False, title=title)
    (folder / FIGURE_FILE).write_bytes(as_svg(figure))
