"""Which of this machine's GPUs a run uses."""

import logging
from concurrent.futures import ThreadPoolExecutor

from dscan.machine.gpus import Gpu, NoDriver, check_dask_cuda, find_gpus
from dscan.messages.display import counted
from dscan.messages.errors import DscanError, InputError

logger = logging.getLogger(__name__)


def is_driven_here(gpus: list[Gpu]) -> bool:
    """Tell whether the submitting process drives `gpus` itself, in place of worker processes."""
    return len(gpus) == 1 and gpus[0].is_in_reach


def needs_dask_cuda(gpus: list[Gpu]) -> bool:
    """Tell whether any of `gpus` would get a dask-cuda worker."""
    return not is_driven_here(gpus) and any(gpu.suits_dask_cuda for gpu in gpus)


def choose_gpus(wanted: str | None) -> list[Gpu]:
    """Return the GPUs that the value of --gpus asks for. Raise if one that it names fails."""
    if wanted == "none":
        return []
    named = [] if wanted in (None, "auto") else [int(n) for n in str(wanted).split(",")]
    try:
        gpus = find_gpus()
        if named and max(named) >= len(gpus):
            raise DscanError(f"This process sees {counted(len(gpus), 'GPU')}, numbered from 0.")
        gpus = [gpus[number] for number in named] or gpus
        if needs_dask_cuda(gpus):
            check_dask_cuda()
        if named:
            _check_cards(gpus)
    except DscanError as error:
        if named:
            raise InputError(
                f"--gpus {wanted} cannot be used. {error} To scan on CPUs, give --gpus none."
            ) from error
        if not isinstance(error, NoDriver):
            logger.warning("No GPU is used. %s --gpus none turns this message off.", error)
        elif wanted:
            logger.info("No GPU is used. %s", error)
        return []
    logger.info("Using %s.", "; ".join(map(str, gpus)))
    return gpus


def _check_cards(gpus: list[Gpu]) -> None:
    """Check all `gpus` side by side, and raise if one cannot be used."""
    from dscan.kernels.cuda.cards import check_card

    with ThreadPoolExecutor(len(gpus)) as pool:
        list(pool.map(check_card, gpus))
