"""How often a report finds drift in made-up streams: `python -m tests.drift_trials`."""

import numpy as np
import pandas as pd

from candidscan.review.governance.figures.drift import find_drift

MIXES = {
    "scanner": {"A": 0.6, "B": 0.3, "C": 0.1},
    "sequence": {"t1c": 0.4, "flair": 0.35, "t2": 0.2, "t1": 0.05},
    "plane": {"axial": 0.8, "sagittal": 0.12, "coronal": 0.08},
    "ood_band": {"0.1 to 0.2": 0.4, "0.2 to 0.3": 0.3, "0.3 to 0.4": 0.2, "0.4 to 0.5": 0.1},
    "verdict": {"in_scope": 0.8, "caution": 0.16, "refused": 0.04},
    "finding": {False: 0.7, True: 0.3},
    "age": {"18 to 39": 0.2, "40 to 59": 0.35, "60 to 79": 0.35, "80 and over": 0.1},
    "sex": {"female": 0.5, "male": 0.5},
}
START = pd.Timestamp("2026-03-01", tz="UTC")
CLUMPING = 10
"""The sum of the Dirichlet weights of a day's mix: a share of a half then varies by 15 points."""


def stream(rng, studies, days=1 / 24, *, by_day=False, later=None):
    """`later` holds the mixes that differ in the second half. `by_day` gives each day its own."""
    offsets = np.sort(rng.random(studies)) * days
    columns = {"received_at": START + pd.to_timedelta(offsets, unit="D")}
    for measure, mix in MIXES.items():
        shares = np.tile(list(mix.values()), (studies, 1))
        if by_day:
            shares = rng.dirichlet(CLUMPING * shares[0], days)[offsets.astype(int)]
        picks = (shares.cumsum(axis=1)[:, :-1] < rng.random((studies, 1))).sum(axis=1)
        columns[measure] = np.array(list(mix), object)[picks]
        if after := (later or {}).get(measure):
            count = studies - studies // 2
            columns[measure][-count:] = rng.choice(list(after), count, p=list(after.values()))
    return pd.DataFrame(columns)


def alarms(runs, studies, *, earlier=0, **options):
    """In how many of `runs` streams drift is found. `earlier` more studies precede the period."""
    rng, found = np.random.default_rng(0), 0
    for _ in range(runs):
        drawn = stream(rng, earlier + studies, **options)
        found += bool(find_drift(drawn[earlier:], drawn[:earlier]).found)
    return found


def main():
    new_scanner, more_marks = {"scanner": {"D": 1.0}}, {"finding": {False: 0.55, True: 0.45}}
    for name, (runs, studies, options) in {
        "unchanged, in an hour": (1000, 1000, {}),
        "unchanged, after 1,000 earlier ones": (1000, 100, {"earlier": 1000, "days": 300}),
        "unchanged, 30 days of their own mix": (1000, 1000, {"days": 30, "by_day": True}),
        "unchanged, 8 days of their own mix": (500, 250, {"days": 8, "by_day": True}),
        "a new scanner, in an hour": (200, 1000, {"later": new_scanner}),
        "a new scanner, 30 days": (200, 1000, {"later": new_scanner, "days": 30, "by_day": True}),
        "a new scanner, 8 days": (200, 250, {"later": new_scanner, "days": 8, "by_day": True}),
        "a new scanner, few studies": (200, 24, {"later": new_scanner}),
        "marks go from 30% to 45%": (200, 1000, {"later": more_marks}),
    }.items():
        print(
            f"{name}, {studies} studies: {alarms(runs, studies, **options)} of {runs}", flush=True
        )


if __name__ == "__main__":
    main()
