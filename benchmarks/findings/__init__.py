"""The benchmark `false-findings`: what a default scan and `refine` report for known traits."""
