"""The command line: it parses, calls the library and prints."""

import gc
import io
import os
import signal
import sys
import threading

from dscan.cli.interruption import handle_stop_signals
from dscan.messages.display import printable
from dscan.messages.errors import DscanError, InputError


def _run_command() -> None:
    """Run the command that `sys.argv` names."""
    # The doctor says which packages are missing, and Click may be one of them.
    if sys.argv[1:] == ["doctor"]:
        from dscan.cli.doctor import print_findings

        print_findings()
    else:
        from dscan.cli.commands import app

        app(prog_name="dscan")


def main() -> None:
    """Run the `dscan` program, and turn its errors into a message and an exit code."""
    # dscan has a task for every core, and idle BLAS threads spin while it starts.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Importing makes millions of objects and no garbage, so collecting often would waste time.
    gc.set_threshold(100_000, 20, 20)
    handle_stop_signals()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")

    try:
        _run_command()
    except (DscanError, OSError) as error:
        sys.stderr.write(f"Error: {printable(str(error))}\n")
        sys.exit(2 if isinstance(error, InputError) else 1)
    finally:
        # This spares the collections that the interpreter would run as it exits.
        gc.freeze()
