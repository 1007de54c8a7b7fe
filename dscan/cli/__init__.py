"""The command line: it parses, calls the library and prints."""

import gc
import io
import os
import signal
import sys
import threading

from dscan.messages.display import printable
from dscan.messages.errors import DscanError, InputError

INTERRUPTED = 130
_SECONDS_TO_STOP = 10.0


def _interrupt(*_: object) -> None:
    """Handle a signal to stop: raise KeyboardInterrupt, and set a deadline for exiting."""
    # Slurm and a batch script may each send a signal, and the second must not cut the saving short.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    # Storage that hangs must not keep the process, and a result survives an end at any moment.
    deadline = threading.Timer(_SECONDS_TO_STOP, _exit_at_once)
    deadline.daemon = True
    deadline.start()
    raise KeyboardInterrupt


def _exit_at_once() -> None:
    """End the process without cleaning up, since it has not stopped in time after a signal."""
    try:
        os.write(
            2,
            b"Interrupted, and storage or the cluster does not answer. A scan continues from "
            b"what it had saved if you run the same command again, without --overwrite.\n",
        )
    finally:
        os._exit(INTERRUPTED)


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
    signal.signal(signal.SIGTERM, _interrupt)
    for number in (signal.SIGINT, signal.SIGHUP):
        # A signal that the parent has turned off, as nohup does, stays off.
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _interrupt)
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
