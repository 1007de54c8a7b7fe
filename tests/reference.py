"""Both scans one pair at a time, straight from the definitions. Nothing here comes from dscan."""

import math
from fractions import Fraction

import numpy as np
from scipy import special, stats


def joint_counts(a, b, levels):
    """The table of two variants' calls; a negative call is missing."""
    called = (a >= 0) & (b >= 0)
    cells = levels * a[called].astype(int) + b[called]
    return np.bincount(cells, minlength=levels**2).reshape(levels, levels)


def pearson(table):
    table = np.asarray(table, float)
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    return float(((table - expected) ** 2 / expected).sum())


def chi8(cases, controls, pseudocount="paper"):
    cases, controls = np.ravel(cases), np.ravel(controls)
    if pseudocount == "paper":
        return pearson([cases + 1, controls + 1])
    if not cases.sum() or not controls.sum():
        return math.nan
    n = cases.sum() + controls.sum()
    return pearson([cases + 2 * cases.sum() / n, controls + 2 * controls.sum() / n])


def odds_ratio(cases, controls):
    logs, variance = [], 0
    for table in (cases, controls):
        alleles = np.zeros((2, 2))
        for (a, b), count in np.ndenumerate(table):
            for i in (a > 0, a > 1):
                for j in (b > 0, b > 1):
                    alleles[int(i), int(j)] += count
        if not alleles.all():
            return math.nan
        logs.append(math.log(alleles[0, 0] * alleles[1, 1] / (alleles[0, 1] * alleles[1, 0])))
        variance += np.sum(1 / alleles)
    return (logs[0] - logs[1]) ** 2 / variance


def correlation(cases, controls):
    rows = [linkage(np.array(table)) for table in (cases, controls)]
    if not all(row and row["n"] > 3 and row["r2"] < 1 for row in rows):
        return math.nan
    z = math.atanh(rows[0]["r"]) - math.atanh(rows[1]["r"])
    a, b = np.divmod(np.repeat(np.arange(9), np.ravel(np.add(cases, controls))), 3)
    a, b = stats.zscore(a), stats.zscore(b)
    variance = np.mean((a * b - np.mean(a * b) * (a * a + b * b) / 2) ** 2)
    pooled = (rows[0]["r"] - rows[1]["r"]) ** 2 / (variance * sum(1 / row["n"] for row in rows))
    return min(z * z / sum(1 / (row["n"] - 3) for row in rows), pooled)


def boost_df(cases, controls):
    both = np.add(cases, controls)
    if not np.sum(cases) or not np.sum(controls):
        return 0
    return math.prod(np.count_nonzero(both.sum(axis=axis)) - 1 for axis in (0, 1))


def boost(cases, controls):
    """Iterative proportional fitting. Cells that its limit leaves empty start empty, or it would
    take for ever: those that no table with the same margins has anyone in."""
    if not boost_df(cases, controls):
        return math.nan
    seen = np.array([cases, controls], float)
    # Moving a case from one cell to another in its row, and so on round a cycle, keeps the margins.
    reach = np.block([[np.eye(3), seen[1]], [seen[0].T, np.eye(3)]]) > 0
    reach = np.linalg.matrix_power(reach.astype(int), 5) > 0
    on_cycle = reach[:3, 3:] & reach[3:, :3].T
    fitted = ((seen > 0) | on_cycle).astype(float)
    for _ in range(1_000_000):
        before = fitted
        for axis in range(3):
            sums = fitted.sum(axis=axis, keepdims=True)
            fitted = fitted * seen.sum(axis=axis, keepdims=True) / np.where(sums > 0, sums, 1)
        if np.all(np.abs(fitted - before) <= 1e-8 * before):
            break
    return max(0.0, 2 * special.rel_entr(seen, fitted).sum())


def association(test, cases, controls, pseudocount="paper"):
    """The statistic and its df."""
    if test == "chi8":
        return chi8(cases, controls, pseudocount), 8
    if test == "boost":
        return boost(cases, controls), boost_df(cases, controls)
    return {"odds-ratio": odds_ratio, "correlation": correlation}[test](cases, controls), 1


def p_of(test, cases, controls, statistic, df, saddlepoint=None):
    """`saddlepoint` gives that statistic of a table, which other tests hold to exact sums."""
    other, seen = math.inf, np.reshape([cases, controls], (2, 9))
    if statistic > 2.5 * df and test in ("odds-ratio", "correlation"):
        other = saddlepoint(seen.reshape(1, 2, 3, 3)).item()
    if statistic > 2.5 * df and test == "chi8" and max(n := seen.sum(axis=1)) > 2 * min(n):
        other = 2 * special.rel_entr(seen, np.outer(n, seen.sum(axis=0)) / n.sum()).sum()
    return float(stats.chi2._sf(other if other < 0.95 * statistic - 1.4 else statistic, df))


def distance(study, a, b):
    """In bases; infinite across contigs, and None if it is not known."""
    if "0" in (study.contig[a], study.contig[b]):
        return None
    if study.contig[a] != study.contig[b]:
        return math.inf
    x, y = study.position[a], study.position[b]
    return abs(x - y) if x and y else None


def is_near(study, a, b, apart, ld_width, ld_width_kb):
    if ld_width is None:
        ld_width, ld_width_kb = 100, 1000 if ld_width_kb is None else ld_width_kb
    if apart is None or not ld_width:
        return False
    contig = study.contig[a]
    if contig == "0" or not any(
        p for c, p in zip(study.contig, study.position, strict=True) if c == contig
    ):
        return apart <= ld_width
    if (bases := distance(study, a, b)) is None:
        return True
    return apart <= ld_width and (ld_width_kb is None or bases <= round(1000 * ld_width_kb))


def single_p(genotypes, case, control):
    table = np.array([[np.sum(genotypes[who] == g) for g in range(3)] for who in (case, control)])
    table = table[:, table.sum(axis=0) > 0]
    if table.shape[1] < 2 or not table.sum(axis=1).all():
        return math.nan
    return stats.chi2.sf(pearson(table), table.shape[1] - 1)


def linkage(table):
    """LD of a table of haplotypes or genotypes, with r2 as an exact fraction; None if undefined."""
    cells = [(i, j, int(count)) for (i, j), count in np.ndenumerate(table)]
    n = sum(count for _, _, count in cells)
    if not n:
        return None

    def mean(of):
        return Fraction(sum(of(i, j) * count for i, j, count in cells), n)

    p_a, p_b = mean(lambda i, j: i), mean(lambda i, j: j)
    d = mean(lambda i, j: i * j) - p_a * p_b
    variances = (mean(lambda i, j: i * i) - p_a**2) * (mean(lambda i, j: j * j) - p_b**2)
    if not variances:
        return None
    copies = len(table) - 1
    row = {"n": n, "freq_a": p_a / copies, "freq_b": p_b / copies}
    row |= {"r": d / math.sqrt(variances), "r2": d * d / variances}
    if copies == 1:
        q_a, q_b = 1 - p_a, 1 - p_b
        d_max = min(p_a * q_b, q_a * p_b) if d > 0 else min(p_a * p_b, q_a * q_b)
        row |= {"d": d, "dprime": d / d_max}
    return row


def overlap_p(total, carriers_a, carriers_b, both):
    """Twice the smaller tail of the number who carry both."""
    overlap = total, carriers_a, carriers_b
    tails = stats.hypergeom.cdf(both, *overlap), stats.hypergeom.sf(both - 1, *overlap)
    return min(1, 2 * min(tails))


def haplotypes(table, cis):
    """The 2 x 2 haplotypes of a table of genotypes, if `cis` double heterozygotes are AB/ab."""
    found = np.zeros((2, 2, *np.shape(cis)))
    for (i, j), count in np.ndenumerate(table):
        if (i, j) != (1, 1):
            found[int(i > 0), int(j > 0)] += count
            found[int(i > 1), int(j > 1)] += count
    return found + np.array([[cis, table[1][1] - cis], [table[1][1] - cis, cis]])


def log_likelihood(table, cis):
    f = haplotypes(table, cis) / (2 * np.sum(table))
    chances = np.zeros((3, 3, *np.shape(cis)))
    for i, j, k, m in np.ndindex(2, 2, 2, 2):
        chances[i + k, j + m] += f[i, j] * f[k, m]
    return sum(special.xlogy(count, chances[cell]) for cell, count in np.ndenumerate(table))


def hardy_weinberg_p(n0, n1, n2):
    n, alt = n0 + n1 + n2, n1 + 2 * n2
    ways = {
        het: 2**het * math.comb(n, het) * math.comb(n - het, (alt - het) // 2)
        for het in range(alt % 2, min(alt, 2 * n - alt) + 1, 2)
    }
    return sum(w for w in ways.values() if w <= ways[n1]) / sum(ways.values())


def pairs(study, passing, region=None, region_b=None, min_distance_kb=0):
    """(a, b, rank difference or None across contigs) for each pair that the regions allow."""

    def inside(variant, text):
        if text is None:
            return True
        contig, _, bounds = text.partition(":")
        start, end = map(int, bounds.split("-")) if bounds else (0, math.inf)
        return study.contig[variant] == contig and start <= study.position[variant] <= end

    rank = {variant: place for place, variant in enumerate(passing)}
    first = [v for v in passing if inside(v, region)]
    second = [v for v in passing if inside(v, region_b or region)]
    both = set(first) & set(second)
    return [
        (a, b, abs(rank[a] - rank[b]) if study.contig[a] == study.contig[b] else None)
        for a in first
        for b in second
        if a != b and not (a in both and b in both and a > b)
        if not min_distance_kb or (distance(study, a, b) or 0) >= round(1000 * min_distance_kb)
    ], [v for v in sorted({*first, *second}) if not min_distance_kb or study.contig[v] != "0"]


def minor_frequency(study, variant, samples):
    alleles = study.alleles[variant, samples]
    alt, total = np.sum(alleles == 1), np.sum(alleles >= 0)
    return min(alt, total - alt) / max(total, 1)


def epistasis(
    study,
    *,
    test="chi8",
    min_statistic=None,
    ld_width=None,
    ld_width_kb=None,
    alpha=0.05,
    max_p=None,
    marginal="interacting",
    saddlepoint=None,
    pseudocount="paper",
    maf=0,
    keep_nonautosomal=False,
    **regions,
):
    """The hits by (a, b), and the number of pairs tested."""
    genotypes, case, control = study.genotypes, study.status == 1, study.status == 0
    passing = [
        v
        for v, calls in enumerate(genotypes)
        if len(set(calls[case | control].tolist()) - {-1}) > 1
        and minor_frequency(study, v, case | control) >= maf
        and (keep_nonautosomal or study.contig[v] not in ("X", "Y", "MT"))
    ]
    allowed, variants = pairs(study, passing, **regions)
    tested = [
        (a, b) for a, b, apart in allowed if not is_near(study, a, b, apart, ld_width, ld_width_kb)
    ]
    alone = {v: single_p(genotypes[v], case, control) for v in variants}
    hits = {}
    for a, b in tested:
        is_marginal = any(alone[v] < alpha / len(variants) for v in (a, b))
        if marginal == "drop" and is_marginal:
            continue
        x, y = (joint_counts(genotypes[a, who], genotypes[b, who], 3) for who in (case, control))
        statistic, df = association(test, x, y, pseudocount)
        p = p_of(test, x, y, statistic, df, saddlepoint)

        def passes(p):
            return (p <= max_p) if max_p else (p < alpha / len(tested))

        if passes(p) if min_statistic is None else statistic >= min_statistic:
            must_interact = marginal == "interacting" and is_marginal
            if must_interact and not passes(stats.chi2._sf(boost(x, y), boost_df(x, y))):
                continue
            both = x + y
            hits[a, b] = {
                **{"statistic": statistic, "df": df, "p": p, "neglog10_p": -math.log10(p)},
                **{"n_case": x.sum(), "n_control": y.sum()},
                **{"p_single_a": alone[a], "p_single_b": alone[b]},
                **{"counts_case": x.ravel(), "counts_control": y.ravel()},
                "freq_a": both.sum(axis=1) @ [0, 0.5, 1] / both.sum() if both.any() else math.nan,
                "freq_b": both.sum(axis=0) @ [0, 0.5, 1] / both.sum() if both.any() else math.nan,
            }
    return hits, len(tested)


def ld(study, *, method, min_r2=0.2, window_kb=None, window_variants=None, maf=0, **regions):
    genotypes, everyone = study.genotypes, slice(None)
    passing = [
        v
        for v, calls in enumerate(genotypes)
        if minor_frequency(study, v, everyone) > 0
        and minor_frequency(study, v, everyone) >= maf
        and (method == "haplotype" or len(set(calls.tolist()) - {-1}) > 1)
    ]
    hits, tested = {}, 0
    for a, b, apart in pairs(study, passing, **regions)[0]:
        bases = distance(study, a, b)
        if (window_kb is not None or window_variants is not None) and bases in (None, math.inf):
            continue
        if window_kb is not None and bases > round(window_kb * 1000):
            continue
        if window_variants is not None and apart > window_variants:
            continue
        tested += 1
        if method == "haplotype":
            alike = study.ploidy[a] == study.ploidy[b]
            x, y = (study.alleles[v, alike].ravel() for v in (a, b))
            row = linkage(joint_counts(x, y, 2))
        else:
            row = linkage(joint_counts(genotypes[a], genotypes[b], 3))
        if row and float(row["r2"]) >= min_r2:
            hits[a, b] = {name: float(value) for name, value in row.items()}
    return hits, tested
