"""A running Dask cluster."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field

from distributed import Client

from dscan.cluster.work import Limits

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Cluster:
    client: Client
    limits: Limits
    embedded: bool = False
    """Whether all its workers lie in this process."""
    expected: int = 0
    """The workers that have been started or asked for, at the least."""
    tend: Callable[[bool], None] = lambda _: None
    """Replaces what has ended. It is called often, and told whether any worker is ready."""
    is_assembled: Callable[[set[str]], bool] = lambda _: True
    """Whether work may begin, once the workers at these addresses have been checked."""
    _warnings: set[str] = field(default_factory=set)

    def warn_once(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings.add(message)
            logger.warning("%s", message)
