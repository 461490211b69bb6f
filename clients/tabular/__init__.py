"""Results as flat tables: their columns, and their conversion to Arrow and data frames."""
