"""Raw tables: what each column is, and its values as positions in an embedding's tables."""
