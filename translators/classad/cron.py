"""The schedule that a job's `cron_*` commands give."""

import functools
from datetime import datetime

from translators.ad import Ad

COMMANDS = ("cron_minute", "cron_hour", "cron_day_of_month", "cron_month", "cron_day_of_week")
ATTRIBUTES = ("CronMinute", "CronHour", "CronDayOfMonth", "CronMonth", "CronDayOfWeek")

Fields = tuple[str, ...]  # in the order of a crontab; empty for any


def fields_of(ad: Ad) -> Fields:
    """Empty for a job with no schedule."""
    values = [ad.value(name) for name in ATTRIBUTES]
    return tuple("" if value is None else str(value) for value in values) if values != [None] * 5 else ()


def next_time(fields: Fields, after: int) -> int | None:
    """In this machine's time zone. None if the fields are faulty, or name no day that exists."""
    return _next_time(fields, after // 60)


def fault(fields: Fields) -> str:
    ranges = "minutes are 0-59, hours 0-23, days 1-31, months 1-12 and days of the week 0-7"
    return "" if next_time(fields, 0) else f"the crontab time `{_crontab(fields)}` never comes ({ranges})"


def _crontab(fields: Fields) -> str:
    return " ".join("".join(field.strip('"').split())[:200] or "*" for field in fields)


@functools.lru_cache(maxsize=64)
def _next_time(fields: Fields, minute: int) -> int | None:
    from cronsim import CronSim, CronSimError

    try:
        return int(next(CronSim(_crontab(fields), datetime.fromtimestamp(minute * 60))).timestamp())
    except (CronSimError, StopIteration):
        return None
