"""What runs on the workers: passes, the sources of their batches, and the folds over those."""

from dscan.engine.addresses import Addresses
from dscan.engine.blocks import PackedBlock
from dscan.engine.folds import Collect, Edges, MaxByKey, SumByKey
from dscan.engine.hits import Hits, Measure
from dscan.engine.packings import FixedPackings, PackingPerCopy
from dscan.engine.pair_spec import PairSpec, specify_pairs
from dscan.engine.pairs import PairFold, Pairs, PairValues, Side
from dscan.engine.passes import Fold, Pass, Reader, Source, Task
from dscan.engine.top import TopK
