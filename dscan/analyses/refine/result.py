"""A refined result: its columns and its summary."""

import pyarrow as pa

from dscan.analyses.epistasis.result import PLINK_PAIR, Layout, TraitResult
from dscan.messages.display import counted, duration, listing, p_value
from dscan.options.refining import LOCUS_R2
from dscan.results.schema import INT, TEXT
from dscan.results.summary import Info, describe_covariates, describe_used, name_pair, name_variant


class RefinedResult(TraitResult):
    types = dict.fromkeys(["lrt_df", "lrt_rank", "n_used", "locus_pair"], INT)
    types |= dict.fromkeys(["lrt_flag", "odds_ratio_flag", "effect_flag"], TEXT)
    types |= dict.fromkeys(["is_lead", "is_significant"], pa.bool_()) | TraitResult.types
    limited = {"max_p": "lrt_p"}
    # A p may be NaN, which has no place in an order.
    best_first, strength = [("lrt_rank", "ascending")], "lrt_neglog10_p"

    @classmethod
    def describe(cls, info: Info) -> list[tuple[str, str]]:
        return [
            ("Scan", f"{info['refined_from']}: {info['method']}, {info['threshold']['rule']}"),
            ("Samples", describe_used(info["samples"])),
            *(describe_covariates(info) or [("Covariates", "none")]),
            ("Conditioned", _conditioned(info)),
        ]

    def _plink_report(self) -> Layout:
        test = {"lrt_statistic": ("STAT", 12), "lrt_df": ("DF", 4), "lrt_p": ("P", 12)}
        if "effect" in self._schema.names:
            return ".epi.qt", PLINK_PAIR | {"effect": ("BETA_INT", 12)} | test
        return ".epi.cc", PLINK_PAIR | test

    def _share_done(self, info: Info) -> str:
        return "not all of its regressions"

    def _time(self, info: Info) -> str:
        return duration(info["seconds"])

    def _findings(self, info: Info) -> list[tuple[str, str]]:
        if "flags" not in info:
            return []
        options = info["options"]
        facts = [("Hits", f"{info['hits']:,}, of {counted(info['pairs_tested'], 'pair')} tested")]
        limit = options["alpha"] / info["pairs_tested"]
        rule = f"lrt_p < {limit:.3g}, by Bonferroni over all those pairs"
        if found := info.get("significant"):
            counts = counted(found["locus_pairs"], "locus pair"), counted(found["hits"], "hit")
            rule = ("{}, with {}: ".format(*counts) if found["hits"] else "none has ") + rule
        facts.append(("Significant", rule))
        for label, fit in (("Tests", "lrt"), ("Odds ratios", "odds_ratio"), ("Effects", "effect")):
            if flags := [f"{n:,} {flag}" for flag, n in info["flags"].get(fit, {}).items() if n]:
                facts.append((label, ", ".join(flags)))
        reach = "on one chromosome" if (kb := options["locus_kb"]) is None else f"within {kb:g} kb"
        least = options["locus_r2"]
        rule = f"r2 >= {LOCUS_R2 if least is None else least:g} {reach} at both ends"
        rule += ", or as a better lead explains them" * (least is None and kb is None)
        facts.append(("Locus pairs", f"{info['locus_pairs']:,}, by {rule}"))
        return facts + [
            ("" if i else "Best leads", _lead(row, limit)) for i, row in enumerate(info["best"])
        ]


def _conditioned(info: Info) -> str:
    if not (variants := info.get("conditioned_on")):
        return "on no variant"
    names = list(map(name_variant, variants))
    is_selected = info["options"]["condition"] == "auto"
    how = "selected among those significant alone" if is_selected else "as asked"
    return f"on {counted(len(names), 'variant')}, {how}: {listing(names, 30)}"


def _lead(row: Info, limit: float) -> str:
    pair = name_pair(row)
    p, name = row["lrt_p"], "effect" if "effect" in row else "odds_ratio"
    test, effect = "no p", f"no {name.replace('_', ' ')}"
    if p is not None:
        test = f"p {p_value(p, row['lrt_neglog10_p'])}"
    if row[name] is not None:
        low, high = row[f"{name}_low"], row[f"{name}_high"]
        effect = f"{name.replace('_', ' ')} {row[name]:.3g} ({low:.3g} to {high:.3g})"
    test, effect = (
        text + f" [{flag}]" * (flag != "ok")
        for text, flag in ((test, row["lrt_flag"]), (effect, row[f"{name}_flag"]))
    )
    verdict = "significant" if p is not None and p < limit else "not significant"
    return f"{pair}  {verdict}: {test}, {effect}, {counted(row['locus_hits'], 'hit')}"
