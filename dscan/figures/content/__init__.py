"""What each picture shows: the data, title and caption, gathered from results and genotypes."""
