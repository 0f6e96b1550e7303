//! Timestamps as text, in ISO style and UTC.

use super::input::{invalid_syntax, trim_space};
use crate::{SqlError, SqlResult, Type};

const SECOND: i64 = 1_000_000;
const DAY: i64 = 86_400 * SECOND;
/// Days from 0001-01-01 to 2000-01-01.
const EPOCH_DAY: i64 = 730_119;

fn days_in_month(year: i64, month: i64) -> i64 {
    match month {
        2 => 28 + i64::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)),
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}

/// The day, counted from 2000-01-01, on which `year` starts.
fn new_year(year: i64) -> i64 {
    let past = year - 1;
    past * 365 + past.div_euclid(4) - past.div_euclid(100) + past.div_euclid(400) - EPOCH_DAY
}

pub(super) fn format(micros: i64, ty: Type) -> String {
    let (day, time) = (micros.div_euclid(DAY), micros.rem_euclid(DAY));
    // The mean length of a year gives an estimate, which the extra year keeps from falling short.
    let mut year = 2001 + (day * 400).div_euclid(146_097);
    while new_year(year) > day {
        year -= 1;
    }
    let (mut month, mut day) = (1, day - new_year(year));
    while day >= days_in_month(year, month) {
        day -= days_in_month(year, month);
        month += 1;
    }
    let seconds = time / SECOND;
    let clock = format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    let fraction = format!(".{:06}", time % SECOND);
    let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
    let zone = if ty == Type::TimestampTz { "+00" } else { "" };
    let (year, era) = if year > 0 { (year, "") } else { (1 - year, " BC") };
    format!("{year:04}-{month:02}-{:02} {clock}{fraction}{zone}{era}", day + 1)
}

/// A timestamp's fields as written, not yet checked for range.
struct Fields {
    date: [i64; 3],
    clock: [i64; 3],
    micros: i64,
    /// Seconds east of UTC.
    zone: i64,
}

fn number(text: &str, lengths: std::ops::RangeInclusive<usize>) -> Option<i64> {
    let is_plain = lengths.contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_digit());
    text.parse().ok().filter(|_| is_plain)
}

fn read_zone(text: &str) -> Option<i64> {
    if text.is_empty() || ["z", "utc", "gmt"].iter().any(|name| text.eq_ignore_ascii_case(name)) {
        return Some(0);
    }
    let offset = text.strip_prefix(['+', '-'])?;
    let (hours, minutes) = offset.split_once(':').unwrap_or((offset, "00"));
    let (hours, minutes) = (number(hours, 1..=2)?, number(minutes, 2..=2)?);
    let sign = if text.starts_with('-') { -1 } else { 1 };
    (hours < 16 && minutes < 60).then_some(sign * (hours * 3600 + minutes * 60))
}

fn read_iso(text: &str) -> Option<Fields> {
    let (date, time) = text.split_once([' ', 'T']).unwrap_or((text, "00:00"));
    let (year, rest) = date.split_once('-')?;
    let (month, day) = rest.split_once('-')?;
    let date = [number(year, 4..=4)?, number(month, 1..=2)?, number(day, 1..=2)?];

    let clock_end = time.find(|c| !matches!(c, '0'..='9' | ':' | '.')).unwrap_or(time.len());
    let (clock, zone) = time.split_at(clock_end);
    let (hour, rest) = clock.split_once(':')?;
    let (minute, rest) = rest.split_once(':').unwrap_or((rest, "0"));
    let (second, fraction) = rest.split_once('.').unwrap_or((rest, "0"));
    let clock = [number(hour, 1..=2)?, number(minute, 1..=2)?, number(second, 1..=2)?];
    let micros = number(fraction, 1..=6)? * 10_i64.pow(6 - fraction.len() as u32);
    Some(Fields { date, clock, micros, zone: read_zone(zone.trim_start())? })
}

pub(super) fn parse(text: &str, ty: Type) -> SqlResult<i64> {
    let trimmed = trim_space(text);
    if trimmed.eq_ignore_ascii_case("epoch") {
        return Ok(new_year(1970) * DAY);
    }
    let Some(Fields { date: [year, month, day], clock: [hour, minute, second], micros, zone }) =
        read_iso(trimmed)
    else {
        return Err(unreadable(text, ty));
    };
    let out_of_range = || SqlError::new(format!("date/time field value out of range: \"{text}\""));
    let time = (hour * 3600 + minute * 60 + second) * SECOND + micros;
    if minute > 59 || second > 60 || time > DAY || year == 0 {
        return Err(out_of_range());
    }
    if !(1..=12).contains(&month) || !(1..=31).contains(&day) {
        return Err(out_of_range().with_hint("Perhaps you need a different \"DateStyle\" setting."));
    }
    if day > days_in_month(year, month) {
        return Err(out_of_range());
    }
    let days = new_year(year) + (1..month).map(|month| days_in_month(year, month)).sum::<i64>() + day - 1;
    Ok(days * DAY + time - if ty == Type::TimestampTz { zone * SECOND } else { 0 })
}

/// PostgreSQL reads a great many styles, so only text without any date in it is surely invalid.
fn unreadable(text: &str, ty: Type) -> SqlError {
    let lower = text.to_ascii_lowercase();
    let words = ["now", "today", "tomorrow", "yesterday", "infinity", "epoch", "/"];
    if lower.contains(|c: char| c.is_ascii_digit()) || words.iter().any(|word| lower.contains(word)) {
        SqlError::unsupported("timestamp input other than YYYY-MM-DD HH:MM:SS")
    } else if ty == Type::Timestamp {
        SqlError::new(format!("invalid input syntax for type timestamp: \"{text}\""))
    } else {
        invalid_syntax(ty, text)
    }
}
