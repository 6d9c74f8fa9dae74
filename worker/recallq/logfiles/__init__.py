"""Log files (CSV, TSV, JSON Lines and Parquet) read as events."""
