"""`dscan.simulate`."""

from typing import TYPE_CHECKING, Any

from dscan import options as declared
from dscan.api.paths import PathLike, output_folder
from dscan.fs import writing
from dscan.fs.targets import InputPaths, check_place
from dscan.messages.meter import reporter
from dscan.messages.progress import Reporter
from dscan.options import OutputOptions, pick, refuse_unknown
from dscan.options.signatures import takes

if TYPE_CHECKING:
    from dscan.simulation.study import Simulation


@takes(declared.SimulationOptions, OutputOptions)
def simulate(
    output: PathLike | None = None, *, progress: Reporter | None = None, **options: Any
) -> "Simulation":
    """Write a seeded study with planted pairs, which the scans take as their input.

    `output` becomes a store or, by its suffix, a .bed fileset or a .vcf.gz with a phenotype table.
    A study that is already there is kept if it has the same options. Another is replaced only
    with `overwrite`. `progress` is called now and then with a `dscan.Progress`.
    """
    from dscan.simulation.generator import Generator
    from dscan.simulation.saving import save

    refuse_unknown(options, declared.SimulationOptions, OutputOptions)
    overwrite, path = pick(OutputOptions, options).overwrite, output_folder(output, "study.zarr")
    check_place(path, InputPaths())
    study = Generator(pick(declared.SimulationOptions, options))
    with reporter(progress) as report, writing(path):
        return save(study, path, overwrite, report)
