"""The public functions, which `dscan` loads on first use, and the two that only commands call."""

from dscan.api.opening import open_either
from dscan.api.running import run

__all__ = ["open_either", "run"]
