"""Where a scan runs. These options never change its rows."""

import unicodedata
from typing import Any

from dscan.messages.errors import InputError
from dscan.options.declare import (
    Options,
    option,
)
from dscan.options.kinds import (
    FILE,
    LINES,
    PATH,
    SIZE,
    Kind,
    text_matching,
    whole_number,
)
from dscan.options.limits import MAX_THREADS

_NAME = text_matching("NAME", "a name without spaces or quotes", r"[\w.,:@+/-]+")
_ADDRESS = text_matching(
    "ADDRESS",
    "like tcp://HOST:PORT or tls://HOST:PORT (for a file, use --scheduler-file)",
    r"(\w+://)?([\w.-]+|\[[\w:.%]+\]):\d{1,5}",
)
_WALLTIME = text_matching("TIME", 'a Slurm time such as "12:00:00"', r"(\d+-)?\d+(:\d+){0,2}")


def is_one_line(text: str) -> bool:
    """Tell whether `text` has no control character but tabs, and no byte that was undecodable."""
    categories = {unicodedata.category(character) for character in text.replace("\t", " ")}
    return categories.isdisjoint({"Cc", "Cs"})


def _normalise_gpus(value: Any) -> str | None:
    """Spell a choice of GPUs as auto, none or numbers between commas. Return None if invalid."""
    given = value if isinstance(value, list | tuple) else str(value).lower().split(",")
    words = [str(word).strip() for word in given] or ["none"]
    if words in (["auto"], ["none"]):
        return words[0]
    if not all(word.isascii() and word.isdigit() for word in words):
        return None
    return ",".join(dict.fromkeys(str(int(word)) for word in words))


_GPUS = Kind(str, "auto|none|0,1", "auto, none, or the GPUs' numbers such as 0,1", _normalise_gpus)


class ClusterOptions(Options):
    """The cores, GPUs and memory of this machine to use, or the Dask scheduler to run on."""

    threads: int | None = option(
        None,
        whole_number(1, MAX_THREADS),
        "The number of threads to compute on. By default, one for each core that dscan may use.",
    )
    gpus: str | None = option(
        None, _GPUS, "The GPUs to use, by their numbers from 0. By default, all that work."
    )
    workers: int | None = option(
        None,
        whole_number(1, MAX_THREADS),
        "The number of CPU processes that share the threads. By default, one for every 16 threads.",
    )
    memory: int | None = option(
        None, SIZE, "The most memory that each worker may use, such as 8GB."
    )
    scheduler: str | None = option(
        None, _ADDRESS, "Run on the workers of this Dask scheduler instead of this machine."
    )
    scheduler_file: str | None = option(
        None, PATH, "Run on the Dask scheduler that wrote this file with its --scheduler-file."
    )
    tls_ca_file: str | None = option(
        None, FILE, "The certificate of the authority that signed a TLS scheduler's certificate."
    )
    tls_cert: str | None = option(None, FILE, "The certificate to show to a TLS scheduler.")
    tls_key: str | None = option(
        None, FILE, "The private key of --tls-cert, unless that file holds it too."
    )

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
        """Tell whether the options name a running scheduler, by its address or its file."""
        return bool(self.scheduler or self.scheduler_file)


class SlurmOptions(Options):
    """A pool of identical Slurm jobs, from one [[cluster.slurm]] table of a job file."""

    jobs: int = option(1, whole_number(1), "The number of jobs to keep submitted.")
    cores: int | None = option(None, whole_number(1), "The number of cores of each job.")
    memory: int | None = option(None, SIZE, "The memory of each job.")
    gpus: int = option(0, whole_number(0), "The number of GPUs of each job.")
    queue: str | None = option(None, _NAME, "The Slurm partition to submit to.")
    account: str | None = option(None, _NAME, "The account to charge.")
    walltime: str | None = option(
        None, _WALLTIME, "The time limit of each job. A job that ends is submitted again."
    )
    interface: str | None = option(
        None, _NAME, "The network interface of these nodes, if it differs from that in [cluster]."
    )
    directives: tuple[str, ...] = option(
        (), LINES, "Further arguments for the job's #SBATCH lines."
    )
    prologue: tuple[str, ...] = option((), LINES, "Shell commands to run before the workers start.")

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
    """How the nodes of Slurm jobs connect to the submitting machine."""

    interface: str | None = option(
        None, _NAME, "The network interface on which Slurm's nodes can reach this machine."
    )
