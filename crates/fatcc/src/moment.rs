//! A time in the past, as people type it.

use std::time::SystemTime;

use jiff::{Span, Timestamp, Zoned, civil};

/// An age such as `2h`, the latest `14:30`, or a date with or without a time.
pub fn parse(text: &str) -> Result<SystemTime, String> {
    let (text, now) = (text.trim(), Zoned::now());
    let exact = text.parse::<Timestamp>().map(|time| time.to_zoned(now.time_zone().clone()));
    let dated = || text.parse::<civil::DateTime>()?.to_zoned(now.time_zone().clone());
    let today = || {
        let time = now.with().time(format!("{text:0>5}").parse()?).build()?;
        if time > now { time.yesterday() } else { Ok(time) }
    };
    let ago = || now.checked_sub(text.parse::<Span>()?.abs());
    let time =
        exact.or_else(|_| dated()).or_else(|_| if text.contains(':') { today() } else { ago() });
    time.map(SystemTime::from).map_err(|_| {
        "write an age such as 30m, 2h or 7d, a time such as 14:30, or a date such as 2026-03-01"
            .into()
    })
}

/// In the local time zone.
pub fn show(time: SystemTime) -> String {
    Zoned::try_from(time)
        .map(|time| time.strftime("%Y-%m-%d %H:%M:%S").to_string())
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ages_times_and_dates() {
        let age = |text| parse(text).unwrap().elapsed().unwrap().as_secs() / 60;
        assert_eq!(["90m", " 2 hours ", "1h 5m ago"].map(age), [90, 120, 65]);
        assert!(age("9:05") <= 25 * 60 && show(parse("9:05").unwrap()).ends_with(" 09:05:00"));
        assert_eq!(show(parse("2026-03-01 14:30").unwrap()), "2026-03-01 14:30:00");
        assert_eq!(show(parse("2026-03-01").unwrap()), "2026-03-01 00:00:00");
        assert!(["", "12", "soon", "25:00", "99999999y"].iter().all(|text| parse(text).is_err()));
    }
}
