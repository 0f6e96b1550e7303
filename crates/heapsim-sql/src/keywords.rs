//! PostgreSQL 18's key words, as `pg_get_keywords()` classifies them. Each list is sorted.

/// Where a word may serve as a name without quotes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    /// Anywhere.
    Free,
    /// As a column or table, but not as a function or type.
    ColumnName,
    /// As a function or type, but not as a column or table.
    FunctionName,
    /// Only as a label.
    Reserved,
}

/// Classifies an unquoted word, in any letter case.
pub(crate) fn class(word: &str) -> Class {
    if contains(RESERVED, word) {
        Class::Reserved
    } else if contains(FUNCTION_NAMES, word) {
        Class::FunctionName
    } else if contains(COLUMN_NAMES, word) {
        Class::ColumnName
    } else {
        Class::Free
    }
}

/// Whether the word can label a select item only after `AS`.
pub(crate) fn needs_as(word: &str) -> bool {
    contains(NEED_AS, word)
}

/// Whether some PostgreSQL command starts with the word.
pub(crate) fn starts_command(word: &str) -> bool {
    contains(COMMANDS, word)
}

fn contains(list: &[&str], word: &str) -> bool {
    list.binary_search_by(|entry| entry.bytes().cmp(word.bytes().map(|b| b.to_ascii_lowercase()))).is_ok()
}

#[rustfmt::skip]
const RESERVED: &[&str] = &[
    "all", "analyse", "analyze", "and", "any", "array", "as", "asc", "asymmetric", "both", "case", "cast",
    "check", "collate", "column", "constraint", "create", "current_catalog", "current_date",
    "current_role", "current_time", "current_timestamp", "current_user", "default", "deferrable", "desc",
    "distinct", "do", "else", "end", "except", "false", "fetch", "for", "foreign", "from", "grant",
    "group", "having", "in", "initially", "intersect", "into", "lateral", "leading", "limit", "localtime",
    "localtimestamp", "not", "null", "offset", "on", "only", "or", "order", "placing", "primary",
    "references", "returning", "select", "session_user", "some", "symmetric", "system_user", "table",
    "then", "to", "trailing", "true", "union", "unique", "user", "using", "variadic", "when", "where",
    "window", "with",
];

#[rustfmt::skip]
const FUNCTION_NAMES: &[&str] = &[
    "authorization", "binary", "collation", "concurrently", "cross", "current_schema", "freeze", "full",
    "ilike", "inner", "is", "isnull", "join", "left", "like", "natural", "notnull", "outer", "overlaps",
    "right", "similar", "tablesample", "verbose",
];

#[rustfmt::skip]
const COLUMN_NAMES: &[&str] = &[
    "between", "bigint", "bit", "boolean", "char", "character", "coalesce", "dec", "decimal", "exists",
    "extract", "float", "greatest", "grouping", "inout", "int", "integer", "interval", "json",
    "json_array", "json_arrayagg", "json_exists", "json_object", "json_objectagg", "json_query",
    "json_scalar", "json_serialize", "json_table", "json_value", "least", "merge_action", "national",
    "nchar", "none", "normalize", "nullif", "numeric", "out", "overlay", "position", "precision", "real",
    "row", "setof", "smallint", "substring", "time", "timestamp", "treat", "trim", "values", "varchar",
    "xmlattributes", "xmlconcat", "xmlelement", "xmlexists", "xmlforest", "xmlnamespaces", "xmlparse",
    "xmlpi", "xmlroot", "xmlserialize", "xmltable",
];

#[rustfmt::skip]
const NEED_AS: &[&str] = &[
    "array", "as", "char", "character", "create", "day", "except", "fetch", "filter", "for", "from",
    "grant", "group", "having", "hour", "intersect", "into", "isnull", "limit", "minute", "month",
    "notnull", "offset", "on", "order", "over", "overlaps", "precision", "returning", "second", "to",
    "union", "varying", "where", "window", "with", "within", "without", "year",
];

#[rustfmt::skip]
const COMMANDS: &[&str] = &[
    "abort", "alter", "analyse", "analyze", "begin", "call", "checkpoint", "close", "cluster", "comment",
    "commit", "copy", "create", "deallocate", "declare", "delete", "discard", "do", "drop", "end",
    "execute", "explain", "fetch", "grant", "import", "insert", "listen", "load", "lock", "merge", "move",
    "notify", "prepare", "reassign", "refresh", "reindex", "release", "reset", "revoke", "rollback",
    "savepoint", "security", "select", "set", "show", "start", "table", "truncate", "unlisten", "update",
    "vacuum", "values", "with",
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_are_sorted_for_binary_search() {
        for list in [RESERVED, FUNCTION_NAMES, COLUMN_NAMES, NEED_AS, COMMANDS] {
            assert!(list.is_sorted());
        }
    }
}
