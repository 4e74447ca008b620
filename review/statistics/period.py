"""The days that figures cover."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, tzinfo
from typing import Any, Self
from zoneinfo import ZoneInfo, available_timezones

from sqlalchemy import ColumnElement, and_, false, true

from candidscan.service.errors import SiteError

YEARS = range(1970, 3000)
# 03/04/2026 is left out, since it is another day in America than in Europe.
SPELLINGS = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d %B %Y", "%d %b %Y", "%B %d, %Y")


@dataclass(frozen=True)
class Period:
    """Both days are included, and None leaves that end open."""

    first: date | None = None
    last: date | None = None
    time_zone: str = "UTC"

    @classmethod
    def of(cls, first: str | None, last: str | None, time_zone: str = "UTC") -> Self:
        """Read what someone typed. Raises SiteError with the cause."""
        period = cls(_day(first), _day(last), _zone_name(time_zone))
        if period.first and period.last and period.first > period.last:
            raise SiteError(f"The period ends on {period.last}, before it begins.")
        return period

    @property
    def zone(self) -> tzinfo:
        return UTC if self.time_zone == "UTC" else ZoneInfo(self.time_zone)

    @property
    def start(self) -> datetime | None:
        """In UTC, like `end`."""
        return self._moment(self.first, time.min)

    @property
    def end(self) -> datetime | None:
        """The last moment that is still inside."""
        return self._moment(self.last, time.max.replace(fold=1))

    def holds(self, column: Any) -> ColumnElement[bool]:
        """Return the condition that a column of times lies inside."""
        start, end = self.start, self.end
        return and_(column >= start if start else true(), column <= end if end else true())

    def follows(self, column: Any) -> ColumnElement[bool]:
        """Return the condition that a column of times lies before it."""
        return and_(column < self.start if self.start else false())

    def __contains__(self, moment: datetime) -> bool:
        return (self.start or moment) <= moment <= (self.end or moment)

    def _moment(self, day: date | None, clock: time) -> datetime | None:
        return datetime.combine(day, clock, self.zone).astimezone(UTC) if day else None

    def day_words(self, moment: datetime) -> str:
        return _spelled(moment.astimezone(self.zone))

    def time_words(self, moment: datetime) -> str:
        return f"{moment.astimezone(self.zone):%Y-%m-%d %H:%M}"

    def __str__(self) -> str:
        first, last = (day and _spelled(day) for day in (self.first, self.last))
        if first and last:
            days = first if first == last else f"{first} to {last}"
        else:
            days = f"From {first}" if first else f"Up to {last}" if last else "All time"
        return f"{days} ({self.time_zone})"


def _spelled(day: date) -> str:
    return f"{day.day} {day:%B %Y}"


def _day(typed: str | None) -> date | None:
    if typed is None:
        return None
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", typed.strip())
    for spelling in SPELLINGS:
        try:
            day = datetime.strptime(text, spelling).date()
        except ValueError:
            continue
        if day.year in YEARS:
            return day
    raise SiteError("A date was not understood. Give it as year-month-day, such as 2026-03-31.")


def _zone_name(typed: str) -> str:
    wanted = typed.strip().lower()
    if wanted == "utc":
        return "UTC"
    for name in available_timezones():
        if name.lower() == wanted:
            return name
    raise SiteError("The time zone is not known. Give one such as UTC or Europe/Berlin.")
