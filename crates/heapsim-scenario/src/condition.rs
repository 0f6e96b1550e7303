//! The conditions that PL/pgSQL can name, with their SQLSTATEs.

use crate::{SqlError, SqlState};

/// Each condition's SQLSTATE and name, and words that only the messages of its errors have.
#[rustfmt::skip]
const CONDITIONS: &[(&str, &str, &[&str])] = &[
    ("0A000", "feature_not_supported", &[]),
    ("21000", "cardinality_violation", &["more than one row returned", "cannot affect row a second time"]),
    ("22001", "string_data_right_truncation", &["value too long for type"]),
    ("22004", "null_value_not_allowed", &[]),
    ("22012", "division_by_zero", &["division by zero"]),
    ("22023", "invalid_parameter_value", &["invalid block number", "invalid fork name", "is out of range for relation"]),
    ("22003", "numeric_value_out_of_range", &["integer out of range", "int out of range", "out of range for type", "numeric field overflow"]),
    ("22P02", "invalid_text_representation", &["invalid input syntax for type"]),
    ("23502", "not_null_violation", &["violates not-null constraint"]),
    ("23503", "foreign_key_violation", &["violates foreign key constraint"]),
    ("23001", "restrict_violation", &["violates RESTRICT setting"]),
    ("23505", "unique_violation", &["violates unique constraint", "could not create unique index"]),
    ("23514", "check_violation", &["violates check constraint", "violates partition constraint", "no partition of relation"]),
    ("25P02", "in_failed_sql_transaction", &["current transaction is aborted"]),
    ("2F004", "reading_sql_data_not_permitted", &[]),
    ("40001", "serialization_failure", &[]),
    ("40P01", "deadlock_detected", &[]),
    ("42601", "syntax_error", &["syntax error"]),
    ("42703", "undefined_column", &[]),
    ("42P07", "duplicate_table", &["\" already exists"]),
    ("42P01", "undefined_table", &["\" does not exist"]),
    ("54000", "program_limit_exceeded", &["row is too big", "exceeds btree version", "index row requires"]),
    ("55P03", "lock_not_available", &[]),
    ("57014", "query_canceled", &["canceling statement"]),
    ("P0001", "raise_exception", &[]),
    ("P0002", "no_data_found", &[]),
    ("P0003", "too_many_rows", &[]),
    ("P0004", "assert_failure", &[]),
    ("XX000", "internal_error", &[]),
    ("XX001", "data_corrupted", &[]),
    ("XX002", "index_corrupted", &[]),
];

/// The SQLSTATE of the condition with this name, or this SQLSTATE itself.
pub fn sqlstate_of(condition: &str) -> Option<&str> {
    let is_code =
        condition.len() == 5 && condition.bytes().all(|it| it.is_ascii_digit() || it.is_ascii_uppercase());
    CONDITIONS.iter().find(|it| it.1 == condition).map(|it| it.0).or(is_code.then_some(condition))
}

impl SqlError {
    /// Its SQLSTATE, unless that is not modelled.
    pub fn sqlstate(&self) -> Option<&str> {
        let message = &self.message;
        let fits = |(code, _, words): &&(&str, &str, &[&str])| match *code {
            "42703" => message.starts_with("column ") && message.ends_with("does not exist"),
            "42P01" | "42P07" if !message.starts_with("relation ") && !message.starts_with("table ") => false,
            _ => words.iter().any(|it| message.contains(it)),
        };
        match (&self.condition, self.state) {
            (Some(condition), _) => sqlstate_of(condition),
            (_, Some(SqlState::SerializationFailure)) => Some("40001"),
            (_, Some(SqlState::DeadlockDetected)) => Some("40P01"),
            (_, Some(SqlState::LockNotAvailable)) => Some("55P03"),
            _ => CONDITIONS.iter().find(fits).map(|it| it.0),
        }
    }
}
