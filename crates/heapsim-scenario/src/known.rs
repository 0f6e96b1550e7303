//! The names of the functions that are modelled.

/// Whether `name` is a scalar, aggregate or window function that is modelled, or `generate_series`.
pub fn is_known_function(name: &str) -> bool {
    const NAMES: &str = "abs array_agg array_append array_length avg bool_and bool_or brin_summarize_new_values \
        bt_index_check cardinality char_length chr coalesce concat count current_setting div every \
        generate_series get_raw_page greatest jsonb_build_object jsonb_set least left length localtimestamp \
        lower lpad max md5 min mod now nullif octet_length pg_column_compression pg_column_size \
        pg_column_toast_chunk_id pg_relation_size pg_size_pretty pg_stat_force_next_flush \
        pg_stat_get_tuples_hot_updated pg_stat_get_tuples_updated pg_stat_get_xact_tuples_hot_updated \
        pg_stat_get_xact_tuples_updated repeat replace right round row_number rpad string_agg substr substring \
        sum to_hex txid_current upper";
    NAMES.split(' ').any(|known| known == name)
}
