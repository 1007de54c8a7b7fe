"""Which samples, variants and pairs an analysis uses."""

from dscan.study.choosing import Chooser, further_inputs
from dscan.study.pairs import Loci, PairRule, Rules
from dscan.study.rules import bases, make_rules
from dscan.study.selection import NoPairs, Selection, Status, VariantCounts, is_paired
from dscan.study.stores import Stores
from dscan.study.study import Study
