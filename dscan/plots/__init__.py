"""Pictures of hits. This package knows arrays and a scan's summary, not where they are kept."""
