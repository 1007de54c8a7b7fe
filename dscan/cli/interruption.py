"""How the program stops when it is told to."""

import os
import signal
import threading

INTERRUPTED = 130
"""The exit code."""

_SECONDS_TO_STOP = 10.0


def handle_stop_signals() -> None:
    """Make SIGTERM, SIGINT and SIGHUP raise KeyboardInterrupt, so that work is saved."""
    signal.signal(signal.SIGTERM, _interrupt)
    for number in (signal.SIGINT, signal.SIGHUP):
        # A signal that the parent has turned off, as nohup does, stays off.
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _interrupt)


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
