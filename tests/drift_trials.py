"""How often drift is found in made-up streams: `python -m tests.drift_trials`."""

import numpy as np
import pandas as pd

from candidscan.review.statistics.drift import MEASURES, Stream, find_drift

MIXES = {
    "scanner": {"A": 0.6, "B": 0.3, "C": 0.1},
    "sequence": {"t1c": 0.4, "flair": 0.35, "t2": 0.2, "t1": 0.05},
    "plane": {"axial": 0.8, "sagittal": 0.12, "coronal": 0.08},
    "ood_band": {"0.1 to 0.2": 0.4, "0.2 to 0.3": 0.3, "0.3 to 0.4": 0.2, "0.4 to 0.5": 0.1},
    "verdict": {"in_scope": 0.8, "caution": 0.16, "refused": 0.04},
    "finding": {"not marked": 0.7, "marked": 0.3},
    "age": {"18 to 39": 0.2, "40 to 59": 0.35, "60 to 79": 0.35, "80 and over": 0.1},
    "sex": {"female": 0.5, "male": 0.5},
}
START = pd.Timestamp("2026-03-01", tz="UTC")
VARIED, WILD = 10, 3
"""The sum of the Dirichlet weights of a day's mix: a share of a half varies by 15 or 25 points."""
NEW_SCANNER = {"scanner": {"D": 1.0}}
ADDED_SCANNER = {"scanner": {"A": 0.42, "B": 0.21, "C": 0.07, "D": 0.3}}
MORE_MARKS = {"finding": {"not marked": 0.55, "marked": 0.45}}
MANY_MORE_MARKS = {"finding": {"not marked": 0.4, "marked": 0.6}}


def stream(rng, studies, days=1 / 24, *, daily=None, later=None):
    """`later` holds the mixes that differ in the second half. `daily` gives each day its own."""
    offsets = np.sort(rng.random(studies)) * days
    columns = dict.fromkeys(MEASURES) | {"received_at": START + pd.to_timedelta(offsets, unit="D")}

    def draw(mix):
        shares = np.tile(list(mix.values()), (studies, 1))
        if daily:
            shares = rng.dirichlet(daily * shares[0], days)[offsets.astype(int)]
        picks = (shares.cumsum(axis=1)[:, :-1] < rng.random((studies, 1))).sum(axis=1)
        return np.array(list(mix), object)[picks]

    for measure, mix in MIXES.items():
        columns[measure] = draw(mix)
        if measure in (later or {}):
            columns[measure][studies // 2 :] = draw(later[measure])[studies // 2 :]
    return pd.DataFrame(columns)


def alarms(runs, studies, *, earlier=0, **options):
    """In how many of `runs` streams drift is found. `earlier` more studies precede the period."""
    rng, found = np.random.default_rng(0), 0
    for _ in range(runs):
        drawn = stream(rng, earlier + studies, **options)
        found += bool(find_drift(Stream(drawn[earlier:], drawn[:earlier])).found)
    return found


def main():
    week, month = {"days": 8, "daily": VARIED}, {"days": 30, "daily": VARIED}
    for name, (runs, studies, options) in {
        "unchanged, in an hour": (500, 1000, {}),
        "unchanged, after 1,000 earlier ones": (500, 100, {"earlier": 1000, "days": 300}),
        "unchanged, 2 varied days": (500, 250, week | {"days": 2}),
        "unchanged, 4 varied days": (500, 250, week | {"days": 4}),
        "unchanged, 8 varied days": (500, 250, week),
        "unchanged, 30 varied days": (500, 1000, month),
        "unchanged, 8 varied days after 32": (500, 250, week | {"days": 40, "earlier": 1000}),
        "unchanged, 8 wild days": (500, 250, week | {"daily": WILD}),
        "unchanged, 30 wild days": (500, 1000, month | {"daily": WILD}),
        "a new scanner, in an hour": (100, 24, {"later": NEW_SCANNER}),
        "a new scanner, 2 varied days": (100, 250, week | {"days": 2, "later": NEW_SCANNER}),
        "a new scanner, 8 varied days": (100, 250, week | {"later": NEW_SCANNER}),
        "a new scanner, 30 varied days": (100, 1000, month | {"later": NEW_SCANNER}),
        "an added scanner, 8 varied days": (100, 250, week | {"later": ADDED_SCANNER}),
        "an added scanner, 30 varied days": (100, 1000, month | {"later": ADDED_SCANNER}),
        "marks 30% to 45%, in an hour": (100, 1000, {"later": MORE_MARKS}),
        "marks 30% to 45%, 30 days": (100, 1000, {"later": MORE_MARKS, "days": 30}),
        "marks 30% to 60%, 30 varied days": (100, 1000, month | {"later": MANY_MORE_MARKS}),
    }.items():
        found = alarms(runs, studies, **options)
        print(f"{name}, {studies} studies: {found} of {runs}", flush=True)


if __name__ == "__main__":
    main()
