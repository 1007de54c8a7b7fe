"""The command, committing and publishing as often as it can."""

import sys

from dscan import api, cli  # noqa: F401
from dscan.analyses.ld import analysis  # noqa: F401
from dscan.cli import commands  # noqa: F401
from dscan.jobs import driver  # noqa: F401
from dscan.machine import seams
from dscan.results import pass_logs


def main(arguments):
    seams.commit_seconds, pass_logs.PART_SECONDS = 0, 0.05
    sys.argv = ["dscan", *map(str, arguments), "--quiet"]
    cli.main()
