"""The grid of tiles that a scan is cut into, and which of them are done. No genetics here."""

from dscan.tiles.backlog import Backlog, OrderedBacklog
from dscan.tiles.grid import Grid, Rectangle, Tile
from dscan.tiles.ranges import Ranges

__all__ = ["Backlog", "Grid", "OrderedBacklog", "Ranges", "Rectangle", "Tile"]
