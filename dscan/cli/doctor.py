"""`dscan doctor`, apart from the other commands so that it runs on a machine without Click."""

import sys

from dscan.cli.console import reporting
from dscan.cli.examination import examine_machine
from dscan.messages.display import as_text


def print_findings(quiet: bool = False) -> None:
    """Print what the doctor finds, and exit with 1 if something has failed."""
    all_passed = True
    with reporting(quiet):
        for finding in examine_machine():
            if not (quiet and finding.passed):
                sys.stdout.write(f"{as_text(finding.title, finding.facts)}\n")
                sys.stdout.flush()
            all_passed &= finding.passed
    if not all_passed:
        sys.exit(1)
