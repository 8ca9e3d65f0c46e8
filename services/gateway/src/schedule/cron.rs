//! The times that a crontab line names.

use std::ops::RangeInclusive;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

const MONTHS: &str = "jan feb mar apr may jun jul aug sep oct nov dec";
const WEEKDAYS: &str = "sun mon tue wed thu fri sat";
/// The longest wait for a 29th of February.
const DAYS_AHEAD: usize = 8 * 366;

/// Each field holds its values in order.
pub(crate) struct Cron {
    seconds: Vec<i8>,
    minutes: Vec<i8>,
    hours: Vec<i8>,
    days: Vec<i8>,
    months: Vec<i8>,
    weekdays: Vec<i8>,
    /// Both the day and the weekday are restricted, and then either is enough.
    either_day: bool,
    zone: TimeZone,
}

impl Cron {
    /// Five fields, or six with the seconds first.
    pub(crate) fn parse(text: &str, zone: TimeZone) -> Result<Self, String> {
        let mut fields: Vec<_> = text.split_whitespace().collect();
        if fields.len() == 5 {
            fields.insert(0, "0");
        }
        let [seconds, minutes, hours, days, months, weekdays] = fields[..] else {
            return Err("a schedule has five fields".to_owned());
        };
        let cron = Self {
            seconds: field(seconds, "second", 0..=59, "")?,
            minutes: field(minutes, "minute", 0..=59, "")?,
            hours: field(hours, "hour", 0..=23, "")?,
            days: field(days, "day of the month", 1..=31, "")?,
            months: field(months, "month", 1..=12, MONTHS)?,
            weekdays: field(weekdays, "weekday", 0..=7, WEEKDAYS)?,
            either_day: !days.starts_with('*') && !weekdays.starts_with('*'),
            zone,
        };
        match cron.next_after(Timestamp::UNIX_EPOCH) {
            Some(_) => Ok(cron),
            None => Err("no month has such a day".to_owned()),
        }
    }

    /// A time that the clocks skip comes as much later as they jump. One that they repeat comes once.
    pub(crate) fn next_after(&self, after: Timestamp) -> Option<Timestamp> {
        let start = self.zone.to_datetime(after);
        let dates = start.date().series(1.day()).take(DAYS_AHEAD);
        for date in dates.filter(|date| self.falls_on(*date)) {
            for &hour in &self.hours {
                for &minute in &self.minutes {
                    if date.at(hour, minute, 59, 0) < start {
                        continue;
                    }
                    let times = self.seconds.iter().map(|it| date.at(hour, minute, *it, 0));
                    let mut times = times.flat_map(|time| self.zone.to_timestamp(time));
                    if let Some(next) = times.find(|time| *time > after) {
                        return Some(next);
                    }
                }
            }
        }
        None
    }

    fn falls_on(&self, date: Date) -> bool {
        let weekday = date.weekday().to_sunday_zero_offset();
        let by_weekday = self.weekdays.iter().any(|listed| listed % 7 == weekday);
        let by_day = self.days.contains(&date.day());
        self.months.contains(&date.month())
            && (by_day && by_weekday || self.either_day && (by_day || by_weekday))
    }
}

/// A list of `*`, `N` or `N-M`, where `*` and `N-M` may have a `/STEP`.
fn field(text: &str, what: &str, all: RangeInclusive<i8>, names: &str) -> Result<Vec<i8>, String> {
    let number = |word: &str| {
        let mut named = names.split_whitespace().zip(all.clone());
        let named = named.find(|(name, _)| name.eq_ignore_ascii_case(word));
        let number = named.map(|(_, number)| number).or(word.parse().ok());
        number.filter(|number| all.contains(number))
    };
    let item = |item: &str| {
        let (span, step) = item.split_once('/').unwrap_or((item, "1"));
        let span = match span.split_once('-') {
            Some((first, last)) => number(first)?..=number(last)?,
            None if span == "*" => all.clone(),
            None => number(item)?..=number(item)?,
        };
        let step = step.parse().ok().filter(|step| *step > 0)?;
        (!span.is_empty()).then(|| span.step_by(step))
    };
    let items: Option<Vec<_>> = text.split(',').map(item).collect();
    let (first, last) = (all.start(), all.end());
    let items = items.ok_or_else(|| format!("`{text}` is no {what} from {first} to {last}"))?;
    let mut values: Vec<_> = items.into_iter().flatten().collect();
    values.sort_unstable();
    values.dedup();
    Ok(values)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(zone: &str, line: &str, times: &[&str]) {
        let cron = Cron::parse(line, TimeZone::posix(zone).unwrap()).unwrap();
        let time = |text: &str| format!("{text}Z").parse::<Timestamp>().unwrap();
        for pair in times.windows(2) {
            assert_eq!(cron.next_after(time(pair[0])), Some(time(pair[1])));
        }
    }

    #[test]
    fn lines_name_the_times_that_cron_would() {
        let check = |line, times: &[&str]| check("UTC0", line, times);
        check("0 3 * * *", &["2026-12-31T03:00", "2027-01-01T03:00"]);
        check(
            "*/25 * * * *",
            &["2026-01-01T00:26", "2026-01-01T00:50", "2026-01-01T01:00"],
        );
        check("0 9 * * MON-fri", &["2026-01-02T09:00", "2026-01-05T09:00"]);
        check("0 0 * * 7", &["2026-01-01T00:00", "2026-01-04T00:00"]);
        check(
            "0 0 13 * fri",
            &["2026-01-03T00:00", "2026-01-09T00:00", "2026-01-13T00:00"],
        );
        check("0 0 29 feb *", &["2096-03-01T00:00", "2104-02-29T00:00"]);
        check(
            "*/30 * * * * *",
            &["2026-01-01T23:59:30", "2026-01-02T00:00:00"],
        );
    }

    #[test]
    fn a_nightly_time_comes_once_when_the_clocks_change() {
        let check = |times: &[&str]| check("CET-1CEST,M3.5.0,M10.5.0/3", "30 2 * * *", times);
        check(&["2026-03-28T01:30", "2026-03-29T01:30", "2026-03-30T00:30"]);
        check(&["2026-10-24T00:30", "2026-10-25T00:30", "2026-10-26T01:30"]);
        check(&["2026-10-25T01:10", "2026-10-26T01:30"]);
    }

    #[test]
    fn a_line_that_names_no_time_is_refused() {
        for line in [
            "",
            "* * * *",
            "60 * * * *",
            "*/0 * * * *",
            "5-1 * * * *",
            "0 0 30 2 *",
            "1, * * * *",
        ] {
            assert!(Cron::parse(line, TimeZone::UTC).is_err(), "{line}");
        }
    }
}
