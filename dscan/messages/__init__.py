"""What dscan tells its user: errors, summaries and progress."""
