"""Reads the forms of Cloud Scheduler's syntax whose times we can work out ourselves."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise, takewhile
from typing import NamedTuple

_FORMS = "use every 15 minutes, every 6 hours, every day 03:00, or a cron line such as */15 * * * *"
_CRON_FIELD = r"(?:[0-9*,/-]|mon|tue|wed|thu|fri|sat|sun|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)+"
# The runs of a cron line in this span show its longest pause.
_SAMPLE_FROM, _SAMPLE_SPAN = datetime(2024, 1, 1, tzinfo=UTC), timedelta(days=32)


class Schedule(NamedTuple):
    """Holds a value of UPKEEP_SCHEDULE."""

    text: str  # As Cloud Scheduler gets it.
    rhythm: timedelta | str  # An interval, or a cron line.

    @classmethod
    def parse(cls, typed: str) -> "Schedule":
        """Reads a schedule as users type it. Raises ValueError with the fix."""
        text = " ".join(typed.lower().split())
        if every := re.fullmatch(r"every (?:([1-9][0-9]{0,3}) ?)?(min|minute|hour)s?", text):
            count, unit = int(every[1] or 1), "hours" if every[2] == "hour" else "minutes"
            if (interval := timedelta(**{unit: count})) <= timedelta(days=1):
                return cls(f"every {count} {unit}", interval)
        elif daily := re.fullmatch(r"every day ([01]?[0-9]|2[0-3]):([0-5][0-9])", text):
            return cls(f"every day {int(daily[1]):02}:{daily[2]}", f"{int(daily[2])} {int(daily[1])} * * *")
        elif re.fullmatch(" ".join([_CRON_FIELD] * 5), text):
            schedule = cls(text, text)
            if next(schedule._runs(_SAMPLE_FROM), None):
                return schedule
        raise ValueError(_FORMS)

    def at_least_every(self, interval: timedelta) -> "Schedule":
        """Returns this schedule, or one with that interval if this is slower. A minute is the shortest."""
        minutes = max(1, interval // timedelta(minutes=1))
        if self.period <= timedelta(minutes=minutes):
            return self
        return Schedule(f"every {minutes} minutes", timedelta(minutes=minutes))

    def next_after(self, time: datetime) -> datetime:
        """Returns when the run after one at this time is due."""
        return time + self.rhythm if isinstance(self.rhythm, timedelta) else next(self._runs(time))

    @property
    def period(self) -> timedelta:
        """Returns the longest time between two runs."""
        if isinstance(self.rhythm, timedelta):
            return self.rhythm
        runs = self._runs(_SAMPLE_FROM)
        first, second = islice(runs, 2)
        sample = [first, second, *takewhile(lambda run: run < second + _SAMPLE_SPAN, runs)]
        return max(later - earlier for earlier, later in pairwise([*sample, self.next_after(sample[-1])]))

    def _runs(self, after: datetime) -> Iterator[datetime]:
        from cronsim import CronSim, CronSimError

        try:
            return iter(CronSim(str(self.rhythm), after.astimezone(UTC)))
        except CronSimError as error:
            raise ValueError(f"{str(error).lower()} in this cron line") from None
