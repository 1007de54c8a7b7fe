"""`dscan doctor`, apart from the other commands so that it runs on a machine without Click."""

import sys

from dscan.cli.console import reporting
from dscan.cli.examination import examine
from dscan.messages.display import as_text


def print_findings(quiet: bool = False) -> None:
    """Print what the doctor finds, and exit with 1 if something has failed."""
    is_well = True
    with reporting(quiet):
        for finding in examine():
            if not (quiet and finding.is_well):
                sys.stdout.write(f"{as_text(finding.title, finding.facts)}\n")
                sys.stdout.flush()
            is_well &= finding.is_well
    if not is_well:
        sys.exit(1)
