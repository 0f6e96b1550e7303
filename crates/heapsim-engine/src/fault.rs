//! Planted bugs. Each changes one rule at one place, and only the engine can ask which are on.

named_enum! {
    /// A rule of PostgreSQL broken on purpose, to show that the checks can fail.
    pub enum Fault {
        BitmapSkipFetch "bitmap-skip-fetch"
            "a bitmap scan that needs no column counts its TIDs on an all-visible page without reading it",
        BtreeIosDropsPin "btree-ios-drops-pin"
            "an index-only scan lets go of its leaf pin once it has copied the entries",
        VacuumSkipsAnIndex "vacuum-skips-an-index"
            "dead slots are freed although one index was not cleaned",
    }
}
