"""Tables of genotypes: `find_table` tells their layout, and `RowParser` reads their rows."""
