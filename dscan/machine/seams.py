"""The points at which tests steer a run or inject a fault. Nothing in dscan sets them."""

from collections.abc import Callable
from typing import Any

block_size: int | None = None
"""The variants in a block, in place of the number that suits the study."""
task_tiles: int | None = None
"""The most tiles in a task."""
commit_seconds: float | None = None
"""The time between two commits."""
choose_kernel: Callable[..., Any] | None = None
"""Takes the place of `kernels.choice.choose_kernel`."""
before_pairs: Callable[[], object] = bool
"""Called on a worker when it is set up for a pass over pairs."""
before_tile: Callable[[], object] = bool
"""Called on a worker before each tile of pairs."""
