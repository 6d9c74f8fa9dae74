"""Times as messages give them, to epoch microseconds and back."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Final
from zoneinfo import ZoneInfo

from recallq.errors import RecallqError
from recallq.events.event import MICROSECONDS
from recallq.events.reasons import AMBIGUOUS_TIME, INVALID_TIME, FieldError, brief

_EPOCH: Final = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND: Final = timedelta(microseconds=1)
_MILLISECOND: Final = 1000  # in microseconds
_DAY_SECONDS: Final = 86_400
EARLIEST: Final = (datetime(1971, 1, 1, tzinfo=UTC) - _EPOCH) // _MICROSECOND
LATEST: Final = (datetime(2200, 1, 1, tzinfo=UTC) - _EPOCH) // _MICROSECOND  # exclusive

_EXAMPLE_FORMAT: Final = "'%d/%m/%Y %H:%M'"
_NUMBER: Final = re.compile(r"[0-9]+(?:[.,][0-9]*)?")
_LOCAL_DATE: Final = re.compile(r"\d{1,2}[/.-]\d{1,2}[/.-]\d{2,4}\b")
_from_iso: Final = datetime.fromisoformat


def to_datetime(at: int) -> datetime:
    return _EPOCH + _MICROSECOND * at


def to_iso(moment: datetime) -> str:
    """A moment in UTC, ending in Z."""
    return moment.isoformat().replace("+00:00", "Z")


def record_time(timestamp: int | None) -> int | None:
    """A Kafka record's timestamp in epoch microseconds, or None if it is not in 1971 to 2199.

    Kafka asks for milliseconds, but some producers give seconds, and within those years the two
    ranges do not overlap. A second stands for its last millisecond, so that it caps no event
    that happened during it.
    """
    if timestamp is None:
        return None
    from_milliseconds = timestamp * _MILLISECOND
    if EARLIEST <= from_milliseconds < LATEST:
        return from_milliseconds
    from_seconds = timestamp * MICROSECONDS
    if EARLIEST <= from_seconds < LATEST:
        return from_seconds + MICROSECONDS - _MILLISECOND
    return None


class TimeParser:
    """Reads ISO 8601, epoch seconds or milliseconds, and `time_format` (strptime's) if given."""

    def __init__(self, timezone: str | None = None, time_format: str | None = None) -> None:
        self._format = time_format
        if time_format:
            _check_format(time_format)
        try:
            self._zone = ZoneInfo(timezone) if timezone else None
        except (KeyError, ValueError, OSError):
            raise RecallqError(
                f"Unknown time zone {brief(timezone)}: give --timezone or RECALLQ_TIMEZONE "
                "a name such as UTC or Europe/Madrid"
            ) from None

    def parse(self, value: str | float | datetime, field: str) -> int:
        """Return epoch microseconds. Raises BadEventError for an ambiguous or absurd time."""
        moment = self._parse_text(value, field) if isinstance(value, str) else value
        if isinstance(moment, datetime):
            if moment.tzinfo is None:
                moment = self._in_zone(moment, field)
            since = moment - _EPOCH  # Summing its parts is quicker than dividing it.
            at = (since.days * _DAY_SECONDS + since.seconds) * MICROSECONDS + since.microseconds
            if EARLIEST <= at < LATEST:
                return at
        else:
            unrounded = _from_epoch(moment)
            if EARLIEST <= unrounded < LATEST:  # NaN fails this too.
                return round(unrounded)
        raise FieldError(INVALID_TIME, field, f"{brief(value)} is not between 1971 and 2199")

    def _parse_text(self, text: str, field: str) -> datetime | float:
        # Plain ISO 8601 is the usual case. With no dash, an epoch could pass for a compact date.
        if "-" in text and not self._format:
            try:
                return _from_iso(text)
            except ValueError:
                pass
        text = text.strip()
        if self._format:
            with suppress(ValueError):
                return datetime.strptime(text, self._format)  # noqa: DTZ007
        if _NUMBER.fullmatch(text):
            return float(text.replace(",", "."))
        # Databases export "2027/01/02 10:00:00 UTC", and RFC 3339 allows a small t and z.
        iso = text.upper().replace(" UTC", "Z").replace(" GMT", "Z").replace("/", "-")
        try:
            return _from_iso(iso)
        except ValueError:
            raise self._unreadable(text, field) from None

    def _unreadable(self, text: str, field: str) -> FieldError:
        reason = INVALID_TIME
        advice = f"set --time-format, such as {_EXAMPLE_FORMAT}"
        if field.startswith("--"):  # The user typed this value, and can type another.
            advice = "give one such as 2027-01-02T10:00:00Z"
        if self._format:
            problem = f"does not fit the --time-format {brief(self._format)}"
        elif _LOCAL_DATE.match(text):
            reason = AMBIGUOUS_TIME
            problem = f"could give the day or the month first: {advice}"
        else:
            problem = f"is not ISO 8601, or epoch seconds or milliseconds: {advice}"
        return FieldError(reason, field, f"{brief(text)} {problem}")

    def _in_zone(self, moment: datetime, field: str) -> datetime:
        if self._zone is None:
            problem = f"'{moment}' has no time zone: set --timezone or RECALLQ_TIMEZONE"
            raise FieldError(AMBIGUOUS_TIME, field, problem)
        return datetime.combine(moment, moment.time(), self._zone)  # It is quicker than `replace`.


def _check_format(time_format: str) -> None:
    try:
        datetime.strptime(_EPOCH.strftime(time_format), time_format)  # noqa: DTZ007
    except (ValueError, re.error):
        problem = f"{brief(time_format)} is no --time-format"
        raise RecallqError(f"{problem}: give one such as {_EXAMPLE_FORMAT}") from None


def _from_epoch(number: float) -> float:
    # Within the allowed years, seconds and milliseconds do not overlap.
    is_seconds = number < LATEST // MICROSECONDS
    return number * (MICROSECONDS if is_seconds else _MILLISECOND)
