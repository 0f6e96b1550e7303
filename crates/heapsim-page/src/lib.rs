//! PostgreSQL's page and tuple formats at every block size.
