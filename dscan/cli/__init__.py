"""The command line: it parses, calls the library and prints."""

import gc
import io
import os
import signal
import sys

from dscan.display import printable
from dscan.errors import DscanError, InputError


def main() -> None:
    # dscan multiplies no floating-point matrices, and idle BLAS threads spin while it starts.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Importing makes millions of objects and no garbage.
    gc.set_threshold(100_000, 20, 20)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")

    from dscan.cli.commands import app

    try:
        app(prog_name="dscan")
    except (DscanError, OSError) as error:
        sys.stderr.write(f"Error: {printable(str(error))}\n")
        sys.exit(2 if isinstance(error, InputError) else 1)
    finally:
        # Spares the collections that the interpreter would run as it exits.
        gc.freeze()
