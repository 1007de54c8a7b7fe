"""Where a scan runs. These options never change its rows."""

import unicodedata
from typing import Any

from dscan.messages.errors import InputError
from dscan.options.declare import FILE, LINES, PATH, SIZE, Kind, Options, option, pattern, whole
from dscan.options.limits import MAX_THREADS

_NAME = pattern("NAME", "a name without spaces or quotes", r"[\w.,:@+/-]+")
_ADDRESS = pattern(
    "ADDRESS",
    "like tcp://HOST:PORT or tls://HOST:PORT (for a file, use --scheduler-file)",
    r"(\w+://)?([\w.-]+|\[[\w:.%]+\]):\d{1,5}",
)
_WALLTIME = pattern("TIME", 'a Slurm time such as "12:00:00"', r"(\d+-)?\d+(:\d+){0,2}")


def is_one_line(text: str) -> bool:
    """Tell whether `text` has no control character but tabs, and no byte that was undecodable."""
    categories = {unicodedata.category(character) for character in text.replace("\t", " ")}
    return categories.isdisjoint({"Cc", "Cs"})


def _gpus(value: Any) -> str | None:
    words = value if isinstance(value, list | tuple) else str(value).lower().split(",")
    written = [str(word).strip() for word in words] or ["none"]
    if written in (["auto"], ["none"]):
        return written[0]
    if not all(word.isascii() and word.isdigit() for word in written):
        return None
    return ",".join(dict.fromkeys(str(int(word)) for word in written))


_GPUS = Kind(str, "auto|none|0,1", "auto, none, or the GPUs' numbers such as 0,1", _gpus)


class ClusterOptions(Options):
    threads: int | None = option(
        None,
        whole(1, MAX_THREADS),
        "Threads to compute on. By default, every core that dscan may use.",
    )
    gpus: str | None = option(
        None, _GPUS, "Which GPUs to use, by their numbers from 0. By default, all that work."
    )
    workers: int | None = option(
        None,
        whole(1, MAX_THREADS),
        "CPU processes to share the threads among. By default, one for every 16.",
    )
    memory: int | None = option(
        None, SIZE, "The most memory that each worker may use, such as 8GB."
    )
    scheduler: str | None = option(
        None, _ADDRESS, "Run on the workers of this Dask scheduler instead of this machine."
    )
    scheduler_file: str | None = option(
        None, PATH, "The same, from the file that `dask scheduler --scheduler-file` writes."
    )
    tls_ca_file: str | None = option(None, FILE, "The authority that a TLS scheduler is known by.")
    tls_cert: str | None = option(None, FILE, "The certificate to show to a TLS scheduler.")
    tls_key: str | None = option(None, FILE, "The key of --tls-cert, unless that file holds it.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.scheduler and self.scheduler_file:
            raise InputError("--scheduler and --scheduler-file both name a scheduler. Give one.")
        if self.tls_ca_file or self.tls_cert or self.tls_key:
            if not (self.tls_ca_file and self.tls_cert):
                raise InputError("TLS needs --tls-ca-file and --tls-cert. Give both.")
            if not self.names_scheduler:
                raise InputError("--tls-cert is for a running scheduler. Give --scheduler too.")
        if self.workers and self.threads and self.workers > self.threads:
            raise InputError("Each worker needs a thread. Lower --workers, or raise --threads.")

    @property
    def names_scheduler(self) -> bool:
        return bool(self.scheduler or self.scheduler_file)


class SlurmOptions(Options):
    """Slurm jobs of one shape."""

    jobs: int = option(1, whole(1), "How many to keep submitted.")
    cores: int | None = option(None, whole(1), "Of each job.")
    memory: int | None = option(None, SIZE, "Of each job.")
    gpus: int = option(0, whole(0), "Of each job.")
    queue: str | None = option(None, _NAME, "The partition.")
    account: str | None = option(None, _NAME, "The account to charge.")
    walltime: str | None = option(None, _WALLTIME, "Of each job. One that ends is submitted again.")
    interface: str | None = option(None, _NAME, "On these nodes, if it is not the cluster's.")
    directives: tuple[str, ...] = option((), LINES, "More arguments for #SBATCH lines.")
    prologue: tuple[str, ...] = option((), LINES, "Shell lines to run before the workers.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.cores or not self.memory:
            raise InputError('Each job needs a size. Give cores and memory, such as 32 and "64GB".')
        if self.gpus > self.cores:
            raise InputError("Each GPU needs a core to feed it. Ask for more cores.")
        for directive in self.directives:
            if not is_one_line(directive):
                raise InputError(f"The directive {directive!r} has a control character. Remove it.")


class NetworkOptions(Options):
    interface: str | None = option(None, _NAME, "Where Slurm's nodes can reach this machine.")
