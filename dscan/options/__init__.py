"""Every option, declared once. Only the standard library is imported, so that --help is quick."""

from dscan.options.cluster import ClusterOptions
from dscan.options.covariates import CovariateOptions
from dscan.options.declare import (
    Options,
    OptionsT,
    declared_in,
    flag_of,
    option,
    pick,
    refuse_unknown,
)
from dscan.options.epistasis import EpistasisOptions
from dscan.options.importing import ImportOptions, ReadOptions
from dscan.options.kinds import (
    FILE,
    FILES,
    FLAG,
    PATH,
    PATHS,
    Frame,
    Repeated,
    as_list,
    choice,
    number,
    text,
    whole_number,
)
from dscan.options.kinship import KINSHIP, KINSHIP_WORDS
from dscan.options.ld import DecayOptions, LdOptions, MatrixOptions
from dscan.options.output import (
    ExportOptions,
    FilterOptions,
    OutputOptions,
    PlanOptions,
    PlotOptions,
    RunOptions,
)
from dscan.options.refining import RefineOptions
from dscan.options.regions import Region
from dscan.options.simulating import SimulationOptions
from dscan.options.statistics import StatisticsOptions
from dscan.options.study import DataOptions, ScanOptions, SubsetOptions
from dscan.options.tools import (
    BlockOptions,
    ClumpOptions,
    KinshipOptions,
    PcaOptions,
    PruneOptions,
    ScoreOptions,
    ToolOptions,
    WindowOptions,
)
