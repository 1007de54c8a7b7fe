"""The command, committing and publishing as often as it can."""

import sys

from dscan import api, cli  # noqa: F401
from dscan.cli import commands  # noqa: F401
from dscan.results import commit
from dscan.scans import request  # noqa: F401


def main(arguments):
    commit._HELD_BYTES, commit.PART_SECONDS = -1, 0.05
    sys.argv = ["dscan", *map(str, arguments), "--quiet"]
    cli.main()
