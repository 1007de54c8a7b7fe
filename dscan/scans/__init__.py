"""What the two scans compute, and the one way in which both are planned and run."""
