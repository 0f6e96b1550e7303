//! The functions that are modelled, and the types that each takes and gives.

use crate::{AggregateFunction, Builtin, StoredProperty, SystemFunction, Type};

/// What a call becomes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Target {
    Pure(Builtin),
    System(SystemFunction),
    Aggregate(AggregateFunction),
    /// PostgreSQL has this form too. It is listed so that it is refused, not denied or passed over.
    Unmodelled,
}

/// One form of a function: its name, what it becomes, its parameters and its result.
pub(super) struct Signature(
    pub(super) &'static str,
    pub(super) Target,
    pub(super) &'static [Type],
    pub(super) Type,
);

const NUMERIC: Type = Type::Numeric(None);
const CHAR: Type = Type::Char(None);
const BITS: Type = Type::Bit(None);

const fn advisory(action: crate::AdvisoryAction, is_shared: bool, is_transactional: bool) -> Target {
    Target::System(SystemFunction::Advisory(crate::AdvisoryCall { action, is_shared, is_transactional }))
}

/// Every form, for the types that are modelled, of the functions with fixed parameters. Sorted by name.
#[rustfmt::skip]
static SIGNATURES: &[Signature] = {
    use {AggregateFunction::*, Builtin::*, Signature as S, SystemFunction::*, Target::*, Type::*};
    use crate::{AdvisoryAction::*, Statistic::*};
    &[
        S("abs", Pure(Abs), &[Int2], Int2),
        S("abs", Pure(Abs), &[Int4], Int4),
        S("abs", Pure(Abs), &[Int8], Int8),
        S("abs", Pure(Abs), &[NUMERIC], NUMERIC),
        S("abs", Pure(Abs), &[Float8], Float8),
        S("abs", Pure(Abs), &[Float4], Float4),
        S("age", Unmodelled, &[TimestampTz], Void),
        S("age", Unmodelled, &[TimestampTz, TimestampTz], Void),
        S("age", System(Age), &[Xid], Int4),
        S("ascii", Pure(Ascii), &[Text], Int4),
        S("avg", Aggregate(Avg), &[Int2], NUMERIC),
        S("avg", Aggregate(Avg), &[Int4], NUMERIC),
        S("avg", Aggregate(Avg), &[Int8], NUMERIC),
        S("avg", Aggregate(Avg), &[NUMERIC], NUMERIC),
        S("avg", Aggregate(Avg), &[Float8], Float8),
        S("bool_and", Aggregate(BoolAnd), &[Bool], Bool),
        S("bool_or", Aggregate(BoolOr), &[Bool], Bool),
        S("brin_summarize_new_values", System(BrinSummarizeNewValues), &[Regclass], Int4),
        S("bt_index_check", System(BtIndexCheck), &[Regclass], Void),
        S("bt_index_check", System(BtIndexCheck), &[Regclass, Bool], Void),
        S("bt_index_check", System(BtIndexCheck), &[Regclass, Bool, Bool], Void),
        S("bt_index_parent_check", System(BtIndexParentCheck), &[Regclass], Void),
        S("bt_index_parent_check", System(BtIndexParentCheck), &[Regclass, Bool], Void),
        S("bt_index_parent_check", System(BtIndexParentCheck), &[Regclass, Bool, Bool], Void),
        S("bt_index_parent_check", System(BtIndexParentCheck), &[Regclass, Bool, Bool, Bool], Void),
        S("btrim", Pure(Btrim), &[Text], Text),
        S("btrim", Pure(Btrim), &[Text, Text], Text),
        S("ceil", Pure(Ceil), &[Float8], Float8),
        S("ceil", Pure(Ceil), &[NUMERIC], NUMERIC),
        S("ceiling", Pure(Ceil), &[Float8], Float8),
        S("ceiling", Pure(Ceil), &[NUMERIC], NUMERIC),
        S("char_length", Pure(CharLength), &[Text], Int4),
        S("char_length", Pure(CharLength), &[CHAR], Int4),
        S("character_length", Pure(CharLength), &[Text], Int4),
        S("chr", Pure(Chr), &[Int4], Text),
        S("clock_timestamp", System(ClockTimestamp), &[], TimestampTz),
        S("current_setting", System(CurrentSetting), &[Text], Text),
        S("current_setting", System(CurrentSetting), &[Text, Bool], Text),
        S("currval", System(Currval), &[Regclass], Int8),
        S("decode", Pure(Decode), &[Text, Text], Bytea),
        S("div", Pure(Div), &[NUMERIC, NUMERIC], NUMERIC),
        S("encode", Pure(Encode), &[Bytea, Text], Text),
        S("every", Aggregate(BoolAnd), &[Bool], Bool),
        S("floor", Pure(Floor), &[Float8], Float8),
        S("floor", Pure(Floor), &[NUMERIC], NUMERIC),
        S("gen_random_uuid", System(GenRandomUuid), &[], Uuid),
        S("get_bit", Pure(GetBit), &[Bytea, Int8], Int4),
        S("get_byte", Pure(GetByte), &[Bytea, Int4], Int4),
        S("get_raw_page", System(GetRawPage), &[Text, Int8], Bytea),
        S("get_raw_page", System(GetRawPage), &[Text, Text, Int8], Bytea),
        S("jsonb_array_length", Pure(JsonbArrayLength), &[Jsonb], Int4),
        S("jsonb_insert", Pure(JsonbInsert), &[Jsonb, TextArray, Jsonb], Jsonb),
        S("jsonb_insert", Pure(JsonbInsert), &[Jsonb, TextArray, Jsonb, Bool], Jsonb),
        S("jsonb_set", Pure(JsonbSet), &[Jsonb, TextArray, Jsonb], Jsonb),
        S("jsonb_set", Pure(JsonbSet), &[Jsonb, TextArray, Jsonb, Bool], Jsonb),
        S("jsonb_typeof", Pure(JsonbTypeof), &[Jsonb], Text),
        S("lastval", System(Lastval), &[], Int8),
        S("left", Pure(Left), &[Text, Int4], Text),
        S("length", Pure(Length), &[Text], Int4),
        S("length", Pure(Length), &[CHAR], Int4),
        S("length", Pure(Length), &[Bytea], Int4),
        S("length", Unmodelled, &[Bytea, Text], Int4),
        S("length", Pure(Length), &[BITS], Int4),
        S("lower", Pure(Lower), &[Text], Text),
        S("lpad", Pure(Lpad), &[Text, Int4], Text),
        S("lpad", Pure(Lpad), &[Text, Int4, Text], Text),
        S("ltrim", Pure(Ltrim), &[Text], Text),
        S("ltrim", Pure(Ltrim), &[Text, Text], Text),
        S("md5", Pure(Md5), &[Text], Text),
        S("md5", Pure(Md5), &[Bytea], Text),
        S("mod", Pure(Mod), &[Int2, Int2], Int2),
        S("mod", Pure(Mod), &[Int4, Int4], Int4),
        S("mod", Pure(Mod), &[Int8, Int8], Int8),
        S("mod", Pure(Mod), &[NUMERIC, NUMERIC], NUMERIC),
        S("mxid_age", System(MxidAge), &[Xid], Int4),
        S("nextval", System(Nextval), &[Regclass], Int8),
        S("now", System(Now), &[], TimestampTz),
        S("octet_length", Pure(OctetLength), &[Text], Int4),
        S("octet_length", Pure(OctetLength), &[CHAR], Int4),
        S("octet_length", Pure(OctetLength), &[Bytea], Int4),
        S("page_checksum", System(PageChecksum), &[Bytea, Int8], Int2),
        S("pg_advisory_lock", advisory(Lock, false, false), &[Int8], Void),
        S("pg_advisory_lock", advisory(Lock, false, false), &[Int4, Int4], Void),
        S("pg_advisory_lock_shared", advisory(Lock, true, false), &[Int8], Void),
        S("pg_advisory_lock_shared", advisory(Lock, true, false), &[Int4, Int4], Void),
        S("pg_advisory_unlock", advisory(Unlock, false, false), &[Int8], Bool),
        S("pg_advisory_unlock", advisory(Unlock, false, false), &[Int4, Int4], Bool),
        S("pg_advisory_unlock_all", System(AdvisoryUnlockAll), &[], Void),
        S("pg_advisory_unlock_shared", advisory(Unlock, true, false), &[Int8], Bool),
        S("pg_advisory_unlock_shared", advisory(Unlock, true, false), &[Int4, Int4], Bool),
        S("pg_advisory_xact_lock", advisory(Lock, false, true), &[Int8], Void),
        S("pg_advisory_xact_lock", advisory(Lock, false, true), &[Int4, Int4], Void),
        S("pg_advisory_xact_lock_shared", advisory(Lock, true, true), &[Int8], Void),
        S("pg_advisory_xact_lock_shared", advisory(Lock, true, true), &[Int4, Int4], Void),
        S("pg_backend_pid", System(BackendPid), &[], Int4),
        S("pg_current_snapshot", System(CurrentSnapshot), &[], Text),
        S("pg_current_xact_id", System(TxidCurrent), &[], Xid8),
        S("pg_current_xact_id_if_assigned", System(TxidCurrentIfAssigned), &[], Xid8),
        S("pg_freespace", System(Freespace), &[Regclass, Int8], Int2),
        S("pg_indexes_size", System(IndexesSize), &[Regclass], Int8),
        S("pg_relation_filenode", System(RelationFilenode), &[Regclass], Oid),
        S("pg_relation_size", System(RelationSize), &[Regclass], Int8),
        S("pg_relation_size", System(RelationSize), &[Regclass, Text], Int8),
        S("pg_relpages", System(Relpages), &[Regclass], Int8),
        S("pg_size_pretty", Pure(PgSizePretty), &[Int8], Text),
        S("pg_size_pretty", Pure(PgSizePretty), &[NUMERIC], Text),
        S("pg_sleep", System(Sleep), &[Float8], Void),
        S("pg_stat_clear_snapshot", System(StatForceNextFlush), &[], Void),
        S("pg_stat_force_next_flush", System(StatForceNextFlush), &[], Void),
        S("pg_stat_get_dead_tuples", System(Statistic(Dead)), &[Regclass], Int8),
        S("pg_stat_get_live_tuples", System(Statistic(Live)), &[Regclass], Int8),
        S("pg_stat_get_tuples_deleted", System(Statistic(Deleted)), &[Regclass], Int8),
        S("pg_stat_get_tuples_hot_updated", System(Statistic(HotUpdated)), &[Regclass], Int8),
        S("pg_stat_get_tuples_inserted", System(Statistic(Inserted)), &[Regclass], Int8),
        S("pg_stat_get_tuples_newpage_updated", System(Statistic(NewPageUpdated)), &[Regclass], Int8),
        S("pg_stat_get_tuples_updated", System(Statistic(Updated)), &[Regclass], Int8),
        S("pg_stat_get_xact_tuples_deleted", System(XactStatistic(Deleted)), &[Regclass], Int8),
        S("pg_stat_get_xact_tuples_hot_updated", System(XactStatistic(HotUpdated)), &[Regclass], Int8),
        S("pg_stat_get_xact_tuples_inserted", System(XactStatistic(Inserted)), &[Regclass], Int8),
        S("pg_stat_get_xact_tuples_newpage_updated", System(XactStatistic(NewPageUpdated)), &[Regclass], Int8),
        S("pg_stat_get_xact_tuples_updated", System(XactStatistic(Updated)), &[Regclass], Int8),
        S("pg_stat_reset", System(StatReset), &[], Void),
        S("pg_stat_reset_single_table_counters", System(StatReset), &[Regclass], Void),
        S("pg_table_size", System(TableSize), &[Regclass], Int8),
        S("pg_total_relation_size", System(TotalRelationSize), &[Regclass], Int8),
        S("pg_truncate_visibility_map", System(TruncateVisibilityMap), &[Regclass], Void),
        S("pg_try_advisory_lock", advisory(Try, false, false), &[Int8], Bool),
        S("pg_try_advisory_lock", advisory(Try, false, false), &[Int4, Int4], Bool),
        S("pg_try_advisory_lock_shared", advisory(Try, true, false), &[Int8], Bool),
        S("pg_try_advisory_lock_shared", advisory(Try, true, false), &[Int4, Int4], Bool),
        S("pg_try_advisory_xact_lock", advisory(Try, false, true), &[Int8], Bool),
        S("pg_try_advisory_xact_lock", advisory(Try, false, true), &[Int4, Int4], Bool),
        S("pg_try_advisory_xact_lock_shared", advisory(Try, true, true), &[Int8], Bool),
        S("pg_try_advisory_xact_lock_shared", advisory(Try, true, true), &[Int4, Int4], Bool),
        S("pow", Pure(Power), &[Float8, Float8], Float8),
        S("pow", Unmodelled, &[NUMERIC, NUMERIC], NUMERIC),
        S("power", Pure(Power), &[Float8, Float8], Float8),
        S("power", Unmodelled, &[NUMERIC, NUMERIC], NUMERIC),
        S("quote_ident", Pure(QuoteIdent), &[Text], Text),
        S("random", System(Random), &[], Float8),
        S("random", System(Random), &[Int4, Int4], Int4),
        S("random", System(Random), &[Int8, Int8], Int8),
        S("random", Unmodelled, &[NUMERIC, NUMERIC], NUMERIC),
        S("repeat", Pure(Repeat), &[Text, Int4], Text),
        S("replace", Pure(Replace), &[Text, Text, Text], Text),
        S("reverse", Pure(Reverse), &[Text], Text),
        S("right", Pure(Right), &[Text, Int4], Text),
        S("round", Pure(Round), &[NUMERIC], NUMERIC),
        S("round", Pure(Round), &[NUMERIC, Int4], NUMERIC),
        S("round", Pure(Round), &[Float8], Float8),
        S("rpad", Pure(Rpad), &[Text, Int4], Text),
        S("rpad", Pure(Rpad), &[Text, Int4, Text], Text),
        S("rtrim", Pure(Rtrim), &[Text], Text),
        S("rtrim", Pure(Rtrim), &[Text, Text], Text),
        S("set_byte", Pure(SetByte), &[Bytea, Int4, Int4], Bytea),
        S("set_config", System(SetConfig), &[Text, Text, Bool], Text),
        S("setseed", System(Setseed), &[Float8], Void),
        S("setval", System(Setval), &[Regclass, Int8], Int8),
        S("setval", System(Setval), &[Regclass, Int8, Bool], Int8),
        S("sign", Pure(Sign), &[Float8], Float8),
        S("sign", Pure(Sign), &[NUMERIC], NUMERIC),
        S("split_part", Pure(SplitPart), &[Text, Text, Int4], Text),
        S("sqrt", Pure(Sqrt), &[Float8], Float8),
        S("sqrt", Unmodelled, &[NUMERIC], NUMERIC),
        S("starts_with", Pure(StartsWith), &[Text, Text], Bool),
        S("statement_timestamp", System(ClockTimestamp), &[], TimestampTz),
        S("string_agg", Aggregate(StringAgg), &[Text, Text], Text),
        S("string_agg", Unmodelled, &[Bytea, Bytea], Bytea),
        S("string_to_array", Pure(StringToArray), &[Text, Text], TextArray),
        S("string_to_array", Unmodelled, &[Text, Text, Text], TextArray),
        S("strpos", Pure(Strpos), &[Text, Text], Int4),
        S("substr", Pure(Substr), &[Text, Int4], Text),
        S("substr", Pure(Substr), &[Text, Int4, Int4], Text),
        S("substr", Pure(Substr), &[Bytea, Int4], Bytea),
        S("substr", Pure(Substr), &[Bytea, Int4, Int4], Bytea),
        S("substring", Pure(Substring), &[Text, Int4], Text),
        S("substring", Pure(Substring), &[Text, Int4, Int4], Text),
        S("substring", Pure(Substring), &[Bytea, Int4], Bytea),
        S("substring", Pure(Substring), &[Bytea, Int4, Int4], Bytea),
        S("substring", Unmodelled, &[Text, Text], Text),
        S("substring", Unmodelled, &[Text, Text, Text], Text),
        S("sum", Aggregate(Sum), &[Int2], Int8),
        S("sum", Aggregate(Sum), &[Int4], Int8),
        S("sum", Aggregate(Sum), &[Int8], NUMERIC),
        S("sum", Aggregate(Sum), &[NUMERIC], NUMERIC),
        S("sum", Aggregate(Sum), &[Float8], Float8),
        S("sum", Aggregate(Sum), &[Float4], Float4),
        S("to_hex", Pure(ToHex), &[Int4], Text),
        S("to_hex", Pure(ToHex), &[Int8], Text),
        S("to_regclass", System(ToRegclass), &[Text], Regclass),
        S("translate", Pure(Translate), &[Text, Text, Text], Text),
        S("trunc", Pure(Trunc), &[Float8], Float8),
        S("trunc", Pure(Trunc), &[NUMERIC], NUMERIC),
        S("trunc", Pure(Trunc), &[NUMERIC, Int4], NUMERIC),
        S("txid_current", System(TxidCurrent), &[], Int8),
        S("txid_current_if_assigned", System(TxidCurrentIfAssigned), &[], Int8),
        S("txid_current_snapshot", System(CurrentSnapshot), &[], Text),
        S("upper", Pure(Upper), &[Text], Text),
    ]
};

/// The aggregates that take an argument of nearly any type.
const GENERIC_AGGREGATES: [&str; 4] = ["array_agg", "count", "max", "min"];

/// The other functions that binding treats one by one.
#[rustfmt::skip]
const SPECIAL: &[&str] = &[
    "array_append", "array_cat", "array_length", "array_lower", "array_position", "array_remove", "array_to_string",
    "array_upper", "cardinality", "coalesce", "concat", "concat_ws", "current_date", "format", "generate_series", "greatest",
    "jsonb_build_array", "jsonb_build_object", "least", "localtimestamp", "nullif", "pg_column_compression", "pg_column_size",
    "pg_column_toast_chunk_id", "pg_typeof", "quote_literal", "row_number", "to_jsonb", "tuple_data_split",
];

/// The functions that give rows, or one row of several columns.
#[rustfmt::skip]
const SET_FUNCTIONS: &[&str] = &[
    "bt_metap", "bt_multi_page_stats", "bt_page_items", "bt_page_stats", "generate_series", "heap_page_item_attrs",
    "heap_page_items", "heap_tuple_infomask_flags", "page_header", "pg_check_frozen", "pg_check_visible", "pg_freespace",
    "pg_get_multixact_members", "pg_visibility", "pg_visibility_map", "pg_visibility_map_summary", "pgstatindex",
    "pgstattuple", "pgstattuple_approx", "unnest", "verify_heapam",
];

/// The catalogs and system views, of which some columns can be read.
pub const SYSTEM_VIEWS: &[&str] = &[
    "pg_class",
    "pg_index",
    "pg_locks",
    "pg_stat_all_tables",
    "pg_stat_user_tables",
    "pg_stat_xact_user_tables",
];

/// Whether `name` is a built-in function that is modelled in `FROM`.
pub fn is_set_function(name: &str) -> bool {
    SET_FUNCTIONS.contains(&name)
}

pub(super) fn forms(name: &str) -> &'static [Signature] {
    let rest = &SIGNATURES[SIGNATURES.partition_point(|form| form.0 < name)..];
    &rest[..rest.iter().take_while(|form| form.0 == name).count()]
}

/// Whether `name` is an aggregate that is modelled.
pub fn is_aggregate(name: &str) -> bool {
    GENERIC_AGGREGATES.contains(&name) || matches!(forms(name), [Signature(_, Target::Aggregate(_), ..), ..])
}

/// Whether `name` is a scalar, aggregate or window function that is modelled, or `generate_series`.
pub fn is_known_function(name: &str) -> bool {
    GENERIC_AGGREGATES.contains(&name) || SPECIAL.contains(&name) || !forms(name).is_empty()
}

impl Target {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Pure(Builtin::ArrayAppend) => "array_append",
            Self::Pure(Builtin::ArrayLength) => "array_length",
            Self::Pure(Builtin::ArrayLower) => "array_lower",
            Self::Pure(Builtin::ArrayPosition) => "array_position",
            Self::Pure(Builtin::ArrayRemove) => "array_remove",
            Self::Pure(Builtin::ArrayToString) => "array_to_string",
            Self::Pure(Builtin::Cardinality) => "cardinality",
            Self::Pure(Builtin::ConcatWs) => "concat_ws",
            Self::Pure(Builtin::Format) => "format",
            Self::Pure(Builtin::JsonbBuildArray) => "jsonb_build_array",
            Self::Pure(Builtin::QuoteLiteral) => "quote_literal",
            Self::Pure(Builtin::ToJsonb) => "to_jsonb",
            Self::System(SystemFunction::TxidCurrent) => "txid_current",
            Self::Pure(Builtin::PgColumnSize) => StoredProperty::Size.name(),
            _ => SIGNATURES.iter().find(|form| form.1 == self).map_or("?", |form| form.0),
        }
    }
}

impl StoredProperty {
    /// The function that asks for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Size => "pg_column_size",
            Self::Compression => "pg_column_compression",
            Self::ToastChunkId => "pg_column_toast_chunk_id",
            Self::Form | Self::Layout => "the stored form of a value",
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn signatures_are_sorted_for_the_search() {
        assert!(super::SIGNATURES.is_sorted_by_key(|form| form.0));
    }
}
