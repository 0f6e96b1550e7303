//! heapsim's model of PostgreSQL's heap, indexes and transactions.
