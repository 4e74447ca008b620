"""The change since the prior, for a study's report."""

from candidscan.service.accounts.user import User
from candidscan.service.intake.cases import UserCase
from candidscan.service.patients.follow_ups import FollowUps


def study_change(follow_ups: FollowUps, user: User, case: UserCase) -> list[str]:
    """`FollowUps.since_prior` for each of the best series. Call it before taking a turn."""
    best = (case.series[index] for index in case.study.best)
    return [
        f"{stored.sequence}: {line}"
        for stored in best
        for line in follow_ups.since_prior(user, stored)
    ]
