"""Tables of genotypes. Each format says how its table is laid out, and `RowParser` reads it."""
