//! heapsim's oracle and invariants.
