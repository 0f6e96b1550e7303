//! Reads SQL scripts and isolationtester specs, and prints results as psql and isolationtester do.
