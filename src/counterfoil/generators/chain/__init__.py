"""The default for tables: columns drawn one after another."""
