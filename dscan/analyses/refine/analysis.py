"""Passes that fit the hits' regressions, and one that finds the LD between their variants."""

from collections import Counter
from dataclasses import asdict, replace

import numpy as np

from dscan.analyses.adjustment import Adjustment, adjust
from dscan.analyses.pca.components import components_of
from dscan.analyses.refine import conditions, table
from dscan.analyses.refine.echoes import join_echoes
from dscan.analyses.refine.fitting import FitSource
from dscan.analyses.refine.loci import Links, locus_pairs, near_pairs
from dscan.analyses.refine.result import RefinedResult
from dscan.analyses.refine.scan import Scan
from dscan.arrays import Columns, Ints
from dscan.engine import Collect, Pass
from dscan.jobs import Analysis
from dscan.messages.errors import InputError
from dscan.options import ScanOptions
from dscan.options.refining import LOCUS_R2, RefineOptions
from dscan.results.manifest import Manifest
from dscan.results.summary import Info, covariate_names
from dscan.study import Chooser

# These only say where the scan's inputs are now.
_OF_THE_SCAN = ("input", "input_b", "pheno")


class Refine(Analysis[RefineOptions]):
    name, options_class, result_class = "refine", RefineOptions, RefinedResult
    has_private_folder = uses_gpus = False

    def choose(self) -> None:
        options = self.options
        self._scan = scan = Scan(self.job.request.input)
        self._stores = stores = scan.open_inputs(options, self.job)
        if model := scan.model:
            scanned, trait = model.used, model.spread(model.trait)
        else:
            trait, control = (scan.group(name, stores.n_samples) for name in ("case", "control"))
            scanned = trait | control
        self._adjustment = adjust(stores.first.samples, scanned, trait, options)
        if model and model.columns:
            if not (wider := self._adjustment.with_columns(model.columns)):
                raise InputError(
                    "With the scan's own covariates, these explain the phenotype, so that nothing "
                    "is left for a pair. Choose fewer with --covar-name."
                )
            self._adjustment = wider
        self._conditions, named = np.empty(0, np.int64), None
        if options.condition and options.condition not in ("auto", "none"):
            self._conditions = conditions.named_variants(options.condition, stores)
            named = ",".join(map(str, self._conditions.tolist()))
        self.fingerprints = {
            "scan_id": (scan.manifest.id, "hits"),
            "conditions_fingerprint": (named, "variants of --condition"),
            "covariates_fingerprint": (self._adjustment.fingerprint, "covariates"),
        }

    def plan(self) -> list[Pass]:
        scan, stores, options = self._scan, self._stores, self.options
        if options.pcs:
            species = ScanOptions(autosomes=scan.manifest.options.get("autosomes"))
            study = Chooser(stores.first, {}, species).study().whole(self._adjustment.used)
            self._adjustment = self._adjustment.with_components(
                components_of(self.job, study, options.pcs)
            )
        adjustment = self._adjustment
        self._hits, earlier = scan.table(), self.job.earlier
        self._rows = rows = scan.rows(self._hits, stores)
        if earlier and "condition_rows" in earlier.input:
            # A new selection could differ from the first by rounding, on another processor.
            self._conditions = np.array(earlier.input["condition_rows"], np.int64)
        elif options.condition == "auto" and len(rows):
            self._conditions = conditions.select_variants(scan, stores, adjustment, rows)
        self._describe()
        self.table = RefinedResult.table(
            [*scan.manifest.figures, *table.figures_of(adjustment.is_quantity)]
        )
        with self.job.table(self.job.names.variants) as file:
            file.write(scan.variants)
        passes = [
            Pass(
                "refine",
                FitSource(stores, rows, places, adjustment, given, scan.is_additive),
                Collect(),
            )
            for places, given in self._by_conditions(rows)
        ]
        near = near_pairs(stores, np.unique(rows), adjustment.used, options.locus_kb)
        least = LOCUS_R2 if options.locus_r2 is None else options.locus_r2
        return passes + [Pass("group", near, Links(least))] * bool(near.total)

    def _by_conditions(self, rows: Ints) -> list[tuple[Ints, Ints]]:
        is_selected = self.options.condition == "auto"
        most = conditions.MOST_FOR_A_HIT if is_selected else len(self._conditions)
        return list(conditions.by_conditions(self._stores, self._conditions, most, rows))

    def _describe(self) -> None:
        """The scan's description says what was tested and how to draw it. This adds what is new."""
        scan, adjustment, variants = self._scan, self._adjustment, self._conditions
        samples = scan.description["samples"] | {"used": (used := len(adjustment.trait))}
        if not adjustment.is_quantity:
            samples |= {"cases": (cases := int(adjustment.trait.sum())), "controls": used - cases}
        removed = Counter(samples["removed"])
        removed.update(adjustment.removed)
        self.description = scan.description | {
            "refined_from": str(scan.folder),
            "samples": samples | {"removed": dict(removed)},
            "scan_options": scan.manifest.options,
            "scan_covariates": ", ".join(covariate_names(scan.description)),
            "covariates": adjustment.description,
            "pcs": self.options.pcs,
            "conditioned_on": list(map(self._stores.describe, variants.tolist())),
            "warnings": adjustment.warnings,
        }
        if len(variants):
            self.warn(*conditions.check_determined(self._stores, adjustment, variants))
        if not scan.hits:
            self.warn(f"{scan.folder} has no hits. To refine its best pairs, scan with --top.")

    def manifest(self, begun: Manifest) -> Manifest:
        scan, own = self._scan.manifest, asdict(self.options)
        identity = {key: begun.input[key] for key in self.fingerprints}
        files = [*map(str, self._scan.input_paths()), *begun.input["files"]]
        return replace(
            begun,
            options=scan.options | {key: own[key] for key in own if key not in _OF_THE_SCAN},
            input=scan.input
            | identity
            | {"condition_rows": self._conditions.tolist(), "files": files},
            pairs_tested=scan.pairs_tested,
        )

    def run(self, passes: list[Pass]) -> Info:
        fits = Collect().merge([self.job.run(one) for one in passes if one.stage == "refine"])
        links = Collect().merge([self.job.run(one) for one in passes if one.stage == "group"])
        order, figures = np.zeros(0, np.intp), Columns()
        if fits:
            places = fits.pop("hit").argsort()
            order = table.best_first({name: column[places] for name, column in fits.items()})
            figures = {name: column[places[order]] for name, column in fits.items()}
            self._group(figures, self._rows[order], links)
        refined = table.refined_table(self._hits, order, figures, self._adjustment.is_quantity)
        best, pairs = table.best_leads(refined, figures), self._scan.manifest.pairs_tested
        self.job.committer.write_table(refined, best=best, pairs_done=pairs)
        return table.tallies(figures, self._adjustment.is_quantity)

    def _group(self, figures: Columns, rows: Ints, links: Columns) -> None:
        """Add the columns on rank, significance and locus pairs to those of the fits."""
        scan, (variants, ends) = self._scan.manifest, np.unique(rows, return_inverse=True)
        linked = variants.searchsorted([links.get(side, rows[:0, 0]) for side in "ab"])
        figures["locus_pair"], figures["is_lead"] = locus_pairs(ends.reshape(rows.shape), linked)
        figures["lrt_rank"] = 1 + np.arange(len(rows))
        limit = scan.options["alpha"] / scan.pairs_tested
        figures["is_significant"] = figures["lrt_p"] < limit

        def model_of(hit: Ints) -> Adjustment | None:
            ((_, given),) = self._by_conditions(hit[None])
            return conditions.conditioned(self._stores, self._adjustment, given)

        if self.options.locus_r2 is None and self.options.locus_kb is None:
            join_echoes(figures, rows, self._stores, model_of, limit, self._scan.is_additive)
