"""`dscan.simulate`."""

from typing import TYPE_CHECKING, Any

from dscan.api.paths import PathLike, output_folder
from dscan.fs import writing
from dscan.fs.targets import InputPaths, check_output_path
from dscan.messages.meter import reporter
from dscan.messages.progress import Reporter
from dscan.options import OutputOptions, SimulationOptions, pick, refuse_unknown
from dscan.options.signatures import takes

if TYPE_CHECKING:
    from dscan.simulation.study import Simulation


@takes(SimulationOptions, OutputOptions)
def simulate(
    output: PathLike | None = None, *, progress: Reporter | None = None, **options: Any
) -> "Simulation":
    """Write a seeded study with planted pairs, which the scans take as their input.

    `output` becomes a store or, by its suffix, a .bed fileset or a .vcf.gz with a phenotype table.
    A study that is already there is kept if it has the same options. Any other is replaced only
    with `overwrite`. `progress` is called now and then with a `dscan.Progress`.
    """
    from dscan.simulation.generator import StudyGenerator
    from dscan.simulation.saving import save

    refuse_unknown(options, SimulationOptions, OutputOptions)
    overwrite = pick(OutputOptions, options).overwrite
    folder = output_folder(output, "study.zarr")
    check_output_path(folder, InputPaths())
    study = StudyGenerator(pick(SimulationOptions, options))
    with reporter(progress) as report, writing(folder):
        return save(study, folder, overwrite, report)
