"""A program that describes the visible GPUs, and tries an engine's screens on the first.

It has a process of its own, so that whoever asks need not start CUDA, or survive its crash.
"""

import json
import sys
from typing import Any

from dscan.errors import DscanError
from dscan.kernels.cuda.check import try_here
from dscan.kernels.cuda.device import cards


def report(engine: str = "", *screens: str) -> dict[str, Any]:
    try:
        return {
            "cards": [card._asdict() for card in cards()],
            "trials": [try_here(engine, screen)._asdict() for screen in screens],
        }
    except DscanError as error:
        return {"error": str(error)}


if __name__ == "__main__":
    sys.stdout.write("\n" + json.dumps(report(*sys.argv[1:])))
