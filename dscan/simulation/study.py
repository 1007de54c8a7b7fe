"""A simulated study, once it is written."""

from copy import deepcopy
from typing import Any

from dscan.messages.display import Facts, Summarised, counted


def describe_samples(options: dict[str, Any]) -> str:
    """Describe a study's samples in words, such as "100 cases, 100 controls"."""
    if options.get("quantitative"):
        return f"a quantity for {options['samples']:,} samples"
    return f"{options['cases']:,} cases, {options['controls']:,} controls"


class Simulation(Summarised):
    """A study from `dscan.simulate`. It is taken wherever the path of its genotypes is."""

    def __init__(self, path: str, record: dict[str, Any], phenotype_file: str | None) -> None:
        """Hold the path and the planted pairs of a study that has been written."""
        self._record = record
        self._phenotype_file = phenotype_file
        self.path = path
        """The store, the .bed or the .vcf.gz."""
        self.planted: list[tuple[int, int]] = [(a, b) for a, b in record["planted"]]
        """The `index_a` and `index_b` of each interacting pair."""

    def info(self) -> dict[str, Any]:
        """Return the `options`, `planted`, `alpha` and `theta`, and a VCF's `phenotype_file`."""
        paths = {"path": self.path, "phenotype_file": self._phenotype_file}
        return {"type": "simulation", **paths, **deepcopy(self._record)}

    def __fspath__(self) -> str:
        return self.path

    def facts(self) -> tuple[str, Facts]:
        """Return the title and the labelled lines of the study's summary."""
        options = self._record["options"]
        facts = [
            ("Samples", describe_samples(options)),
            ("Variants", f"{options['variants']:,}"),
            ("Planted", self._record["description"]),
            ("Seed", str(options["seed"])),
        ]
        if "families" in options:
            founders = counted(options["founders"], "founder")
            generations = counted(options["generations"], "generation")
            facts.append(("Families", f"{options['families']:,}, of {generations} from {founders}"))
        if "populations" in options:
            facts.append(("Populations", f"{options['populations']}, with Fst {options['fst']:g}"))
        if self._phenotype_file:
            facts.append(("Phenotype", self._phenotype_file))
        return f"dscan simulation {self.path}", facts

    def __repr__(self) -> str:
        return f"<dscan.Simulation {self.path}: {self._record['description']}>"
