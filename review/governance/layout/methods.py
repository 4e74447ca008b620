"""How a report's figures are made, and what they cannot say."""

from candidscan.models.card import FEWEST_PATIENTS
from candidscan.review.governance.figures import drift
from candidscan.review.patterns.ranking import FALSE_DISCOVERY_RATE

METHODS = {
    "Words": (
        "Sensitivity is the share of tumours that the model marked, and specificity the share of "
        "scans without one that it left unmarked. The gate checks whether a series is one that the "
        "model can read. A stated diagnosis was named in a table of the site's."
    ),
    "Field accuracy": (
        "A random sample of the answers is read by someone who has not seen them, every answer "
        "that a user reported is reviewed, and each part is weighted by its size. The interval "
        "takes a case's series together, and is widened for what is unsettled. The readers are "
        "taken as right. Refused series are left out, and a scan that came twice counts once."
    ),
    "Concordance": (
        "The answer for a whole study is set against an imported diagnosis, with exact binomial "
        "intervals. Stated diagnoses are never pooled with those that rules extracted from a "
        "report's text, and neither with the blind audit."
    ),
    "Intervals": (
        "They count cases. Two studies of one patient are two cases, so a site with many "
        "follow-ups gets intervals that are too narrow. With many groups, some interval will stand "
        "apart by chance. They speak of this period and this site only."
    ),
    "Acceptance limits": (
        "They are the site's own, as they stand on the day of the report. Each is judged on its "
        "own. Reporting again and again until a limit is met makes a chance result likelier, so "
        "fix the limits and the period beforehand."
    ),
    "Drift": (
        f"Analysed studies are cut in the order of arrival at up to {drift.PARTS - 1} points, and "
        "the two sides compared by Fisher's exact test; the period is also compared with the "
        "studies just before it. The false discovery rate is held at "
        f"{drift.FALSE_DISCOVERY_RATE:.0%}. A change of under {100 * drift.SMALLEST_CHANGE:g} "
        "percentage points is not reported, and a brief one can be missed. Over a week or "
        "more, differences from day to day are allowed for. Studies that arrive sorted or in "
        "batches can still show as drift."
    ),
    "Patterns": (
        "Each group of cases is tested against the rest, with the false discovery rate held at "
        f"{FALSE_DISCOVERY_RATE:.0%} in each search. Reports follow who reports as well as what "
        "fails."
    ),
    "Small groups": (
        f"A group of under {FEWEST_PATIENTS} is hidden, and so are as many others as it takes to "
        "keep its findings from being had by subtraction. The totals of studies are exact. Two "
        "reports whose periods differ by a few studies can still give those studies away."
    ),
    "Deleted cases": (
        "A deleted or expired case still counts as a study, with its turnaround, scanner and "
        "finding. Its reads and its diagnosis are gone, so a later report can differ from this one."
    ),
}
