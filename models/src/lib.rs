//! The heap designs that heapsim can check.
