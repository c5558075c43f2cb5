"""Reading and writing: columns and units, cells, tables, logs and model files."""
