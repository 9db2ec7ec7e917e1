//! Numbers as people read them.

use jiff::SignedDuration;

use crate::domain::receipt::Total;

/// Cheap workers cost fractions of a cent, which must not read as free.
pub fn usd(usd: f64) -> String {
    match usd {
        0.0 => "$0".into(),
        ..0.000_05 => format!("${usd:.6}"),
        ..1.0 => format!("${usd:.4}"),
        _ => format!("${usd:.2}"),
    }
}

/// A total for a table, with `≥` if it is a lower bound.
pub fn cost(total: &Total) -> String {
    format!("{}{}", if total.lower_bound { "≥" } else { "" }, usd(total.usd))
}

/// An exact count, in groups of three digits.
pub fn count(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        _ => format!("{},{:03}", self::count(count / 1000), count % 1000),
    }
}

/// A count to about three figures, such as `12.3k`.
pub fn rounded(count: u64) -> String {
    let unit = [(1e9, "G"), (1e6, "M"), (1e3, "k")].into_iter().find(|(size, _)| count as f64 >= *size);
    unit.map_or(count.to_string(), |(size, unit)| format!("{:.1}{unit}", count as f64 / size))
}

pub fn bytes(bytes: u64) -> String {
    rounded(bytes) + "B"
}

pub fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// As on a stopwatch: `1:05`.
pub fn clock(duration: SignedDuration) -> String {
    match duration.as_secs().max(0) {
        seconds @ ..3600 => format!("{}:{:02}", seconds / 60, seconds % 60),
        seconds => format!("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60),
    }
}

/// In a sentence: `1m 05s`.
pub fn duration(duration: SignedDuration) -> String {
    match duration.as_secs() {
        ..10 => format!("{:.1}s", duration.as_secs_f64().max(0.0)),
        seconds @ 10..60 => format!("{seconds}s"),
        seconds @ 60..3600 => format!("{}m {:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h {:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

/// In its largest unit: `3d`.
pub fn age(age: SignedDuration) -> String {
    let seconds = age.as_secs().max(0);
    let unit = [(86_400, "d"), (3600, "h"), (60, "m")].into_iter().find(|(size, _)| seconds >= *size);
    let (size, unit) = unit.unwrap_or((1, "s"));
    format!("{}{unit}", seconds / size)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_change_their_unit_at_the_right_size() {
        assert_eq!([0.0, 0.000_04, 0.012_34, 12.345_6].map(usd), ["$0", "$0.000040", "$0.0123", "$12.35"]);
        assert_eq!([999, 1000, 1_002_003].map(count), ["999", "1,000", "1,002,003"]);
        assert_eq!([999, 12_340, 5_000_000].map(rounded), ["999", "12.3k", "5.0M"]);
        let spans = [-1, 59, 65, 3725].map(SignedDuration::from_secs);
        assert_eq!(spans.map(clock), ["0:00", "0:59", "1:05", "1:02:05"]);
        assert_eq!(spans.map(duration), ["0.0s", "59s", "1m 05s", "1h 02m"]);
        assert_eq!(spans.map(age), ["0s", "59s", "1m", "1h"]);
    }
}
