"""How the governance report's figures are made, and what they cannot say."""

from candidscan.models.card import FEWEST_PATIENTS
from candidscan.review.patterns.ranking import FALSE_DISCOVERY_RATE
from candidscan.review.statistics import drift

METHODS = {
    "Words": (
        "Sensitivity is the share of tumours that the model marked, and specificity the share of "
        "scans without one that it left unmarked. The gate checks whether a series is one that the "
        "model can read. A stated diagnosis was named in a table of the site's."
    ),
    "Field accuracy": (
        "A random sample of the answers is read by someone who has not seen them, every answer "
        "that a user reported is reviewed, and each part is weighted by its size. The interval is "
        "widened for what is unsettled. The readers are taken as right. Refused studies are left "
        "out. A study that came twice or was analysed again counts once for each model."
    ),
    "Concordance": (
        "The answer for a whole study is set against an imported diagnosis. Stated diagnoses are "
        "never pooled with those that rules extracted from a radiology report, and neither with "
        "the blind audit."
    ),
    "Intervals": (
        "Those of shares resample patients. Where the site links no studies, each study counts as "
        "a patient, so many follow-ups make the intervals too narrow. With many groups, some "
        "interval will stand apart by chance. They speak of this period and this site only."
    ),
    "Acceptance limits": (
        "They are the site's own, as they stand today. Each is judged on its "
        "own. Looking again and again until a limit is met makes a chance result likelier, so "
        "fix the limits and the period beforehand."
    ),
    "Drift": (
        f"Analysed studies are cut in the order of arrival at up to {drift.PARTS - 1} points, and "
        "the two sides compared; the period is also compared with the studies just before it. The "
        "test allows for days that each have their own mix. Where nothing has changed, at most "
        f"{drift.FALSE_ALARMS:.0%} of periods raise an alarm. A change of under "
        f"{100 * drift.SMALLEST_CHANGE:g} percentage points is not named, and a brief one can be "
        "missed. Studies that arrive sorted can show as drift. After a model is replaced, its "
        "scores and findings are compared only with its own."
    ),
    "Patterns": (
        "Each group of cases is tested against the rest, with the false discovery rate held at "
        f"{FALSE_DISCOVERY_RATE:.0%} in each search. Reports follow who reports as well as what "
        "fails. They also follow the served answer, so a report on one model searches the audit's "
        "random sample instead."
    ),
    "Small groups": (
        f"A group of under {FEWEST_PATIENTS} is hidden, and so are as many others as it takes to "
        "keep its findings from being had by subtraction. The totals of studies and reports "
        "are exact. Two periods that differ by a few studies can still give those studies away."
    ),
    "Deleted cases": (
        "A deleted or expired case stays in the counts, the field accuracy and the patterns, with "
        "its sex and age unknown. If someone deleted it before its review, it is unsettled. Its "
        "diagnosis is gone, so a period's concordance can change later."
    ),
}
