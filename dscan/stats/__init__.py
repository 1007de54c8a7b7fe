"""Statistics in float64 from integer counts. Every number that dscan reports is made here."""
