"""The tools that go once along the genome: their output, their carry, and continuing."""

import pickle
import re
from itertools import combinations

import numpy as np
import pytest

import dscan
from dscan.analyses import clumping, windows
from dscan.jobs import Execution
from dscan.native import native
from dscan.stats.linkage import by_maximum_likelihood, from_genotypes
from tests.jobs.test_every_kind import interrupt

VARIANTS = 260
WINDOW_BASES = 9000
OPTIONS = {
    "prune": {"window_kb": WINDOW_BASES / 1000, "max_r2": 0.4},
    "clump": {"window_kb": WINDOW_BASES / 1000, "p1": 0.3, "p2": 1, "stats": "stats"},
    "ld-blocks": {"window_kb": WINDOW_BASES / 1000},
    "ld-score": {"window_kb": WINDOW_BASES / 1000},
}


def linked_genotypes(rng, variants, samples, recombination):
    """Return genotypes whose haplotypes each switch their allele with some chance at a variant."""
    switches = rng.random((variants, 2, samples)) < np.reshape(recombination, (-1, 1, 1))
    switches[0] = rng.random((2, samples)) < 0.4
    return (switches.cumsum(axis=0) % 2).sum(axis=1)


def write_statistics(path, p):
    path.write_text("SNP P\n" + "".join(f"v{row} {value}\n" for row, value in enumerate(p)))


class Chromosome:
    """Variants in long stretches of LD, with shared positions, tied p-values and a wide gap."""

    def __init__(self, folder):
        rng = np.random.default_rng(0)
        rates = rng.choice([0, 0.004, 0.15], VARIANTS, p=[0.6, 0.33, 0.07])
        genotypes = linked_genotypes(rng, VARIANTS, 150, rates)
        genotypes[rng.random(genotypes.shape) < 0.01] = -1
        gaps = rng.choice([0, 100, 300], VARIANTS)
        gaps[150] = 50_000
        self.positions = 1 + gaps.cumsum()
        self.p = rng.random(VARIANTS).round(2).clip(0.01, 0.99)
        self.folder = folder
        write_statistics(folder / "stats", self.p)
        ids = [f"v{row}" for row in range(VARIANTS)]
        dscan.from_array(genotypes, folder / "in", ids=ids, positions=self.positions)
        is_genotype = (genotypes[:, None] == np.arange(3)[:, None]).astype(np.int32)
        self.counts = np.einsum("ais,bjs->abij", is_genotype, is_genotype).reshape(-1, 3, 3)
        alt = is_genotype.sum(axis=2) @ np.arange(3)
        alleles = 2 * is_genotype.sum(axis=(1, 2))
        self.maf = np.minimum(alt, alleles - alt) / alleles
        self.distance = abs(self.positions[:, None] - self.positions)


@pytest.fixture(scope="module")
def written_chromosome(tmp_path_factory):
    return Chromosome(tmp_path_factory.mktemp("chromosome"))


@pytest.fixture
def chromosome(written_chromosome, monkeypatch):
    monkeypatch.chdir(written_chromosome.folder)
    return written_chromosome


@pytest.fixture(params=[(None, None, 1), (8, 1, 2), (24, 5, 3), (100, 2, 2)], ids=str)
def threads(request, monkeypatch, block_size):
    """Cut the work into blocks and tasks of some size, and give a number of threads."""
    variants, task_tiles, count = request.param
    block_size(variants)
    monkeypatch.setattr("dscan.machine.seams.task_tiles", task_tiles)
    return count


def run_tool(kind, input="in", output=None, **options):
    return getattr(dscan, kind.replace("-", "_"))(input, output, **OPTIONS[kind] | options)


def test_pruning_follows_plinks_order(chromosome, threads):
    r2 = from_genotypes(chromosome.counts)["r2"].reshape(VARIANTS, -1)
    is_near = chromosome.distance <= WINDOW_BASES
    kept = np.ones(VARIANTS, bool)
    start = 0
    while start < VARIANTS:
        window_start = np.flatnonzero(is_near[start])[0]
        stop = np.flatnonzero(is_near[window_start])[-1] + 1
        for later in reversed(range(start, stop)):
            for earlier in reversed(range(later)):
                if kept[earlier] and is_near[earlier, later] and r2[earlier, later] > 0.4 + 1e-12:
                    if chromosome.maf[later] <= chromosome.maf[earlier] + 1e-12:
                        kept[later] = False
                        break
                    kept[earlier] = False
        start = stop
    assert 5 < kept.sum() < VARIANTS / 2
    assert run_tool("prune", threads=threads).to_pandas().kept.tolist() == kept.tolist()


@pytest.mark.parametrize("most_neighbours", [4096, 6])
def test_clumps_are_taken_in_order_of_p(chromosome, threads, monkeypatch, most_neighbours):
    monkeypatch.setattr(clumping, "_MOST_NEIGHBOURS", most_neighbours)
    r2 = by_maximum_likelihood(chromosome.counts)["r2"].reshape(VARIANTS, -1)
    is_linked = (r2 > 0.5 + 1e-12) & (chromosome.distance < WINDOW_BASES)
    is_free = np.ones(VARIANTS, bool)
    expected = []
    for lead in np.argsort(chromosome.p, kind="stable"):
        if is_free[lead] and chromosome.p[lead] <= 0.3:
            is_free[lead] = False
            members = np.flatnonzero(is_free & is_linked[lead])
            is_free[members] = False
            expected.append([f"v{lead}", ",".join(f"v{row}" for row in members)])
    assert len(expected) > 5
    clumps = run_tool("clump", threads=threads).to_pandas()
    assert clumps[["SNP", "SP2"]].to_numpy().tolist() == expected


def naive_blocks(evidence, positions, reach):
    """Return the first and last variant of each block, given the evidence [earlier, later]."""
    upper = np.triu(evidence, 1)
    # For each bit, the pairs that have it among the variants from [first] to [last].
    tallies = [(upper >> bit & 1)[::-1].cumsum(0)[::-1].cumsum(1).tolist() for bit in range(4)]
    candidates = []
    for first, last in combinations(range(len(positions)), 2):
        span = positions[last] - positions[first]
        size = last - first + 1
        strong = tallies[1 + (size > 2) + (size > 4)][first][last]
        informative = strong + tallies[0][first][last]
        is_short = span <= min(reach, {2: 20_000, 3: 30_000}.get(size, reach))
        is_strong = informative >= {2: 1, 3: 3}.get(size, 6) and 20 * strong > 19 * informative
        if evidence[first, last] & 16 and is_short and is_strong:
            candidates.append((span, first, last))
    is_taken = np.zeros(len(positions), bool)
    blocks = []
    for _, first, last in sorted(candidates, reverse=True):
        if not is_taken[first : last + 1].any():
            is_taken[first : last + 1] = True
            blocks.append([first, last])
    return sorted(blocks)


def test_the_longest_blocks_are_taken_first(chromosome, threads):
    evidence = np.empty((VARIANTS, VARIANTS), np.uint8)
    native.block_evidence(np.ascontiguousarray(chromosome.counts[:, None]), evidence.ravel())
    expected = naive_blocks(evidence, chromosome.positions, WINDOW_BASES)
    assert len(expected) > 5
    blocks = run_tool("ld-blocks", threads=threads).to_pandas().SNPS.tolist()
    assert blocks == ["|".join(f"v{row}" for row in range(a, b + 1)) for a, b in expected]


@pytest.mark.parametrize("seed", range(12))
def test_the_finder_settles_overlapping_candidates_as_it_goes(seed):
    rng = np.random.default_rng(seed)
    positions = rng.integers(seed % 2, 2 + seed % 3, 330).cumsum()
    reach = int(rng.choice([4, 20, 130]))
    ends_block = rng.random((330, 330)) < rng.choice([0.02, 0.5, 1])
    evidence = np.where(rng.random((330, 330)) < 0.04, 1, 14 + 16 * ends_block).astype(np.uint8)
    partners = windows.count_earlier_partners(positions, reach)
    saved = native.BlockFinder(positions).save()
    for start in range(0, 330, 30):
        finder = native.BlockFinder(positions)
        finder.restore(*saved)
        finder.add(partners[start : start + 30], evidence.T[start : start + 30].copy(), 0)
        saved = finder.save()
    finder.finish()
    blocks = np.frombuffer(finder.save()[-1], np.int64).reshape(-1, 2)
    assert blocks.tolist() == naive_blocks(evidence, positions, reach)


@pytest.fixture
def single_tiles(monkeypatch):
    monkeypatch.setattr("dscan.machine.seams.task_tiles", 1)


def watch_reducers(monkeypatch, watch):
    """Call `watch(pass_, reducer, tiles, sent)` after a job's reducer has taken in each task."""
    run = Execution.run

    def watched_run(execution, pass_, reducer):
        add = reducer.add

        def watched_add(tiles, sent):
            add(tiles, sent)
            watch(pass_, reducer, tiles, sent)

        reducer.add = watched_add
        return run(execution, pass_, reducer)

    monkeypatch.setattr(Execution, "run", watched_run)


@pytest.mark.parametrize("kind", OPTIONS)
def test_an_interrupted_pass_does_no_tile_twice(
    chromosome, tmp_path, monkeypatch, block_size, single_tiles, kind
):
    expected = run_tool(kind).to_pandas()
    block_size(16)
    monkeypatch.setattr(clumping, "_MOST_NEIGHBOURS", 12)
    done = []
    watch_reducers(monkeypatch, lambda pass_, _, tiles, __: done.append((pass_, tiles)))
    function = getattr(dscan, kind.replace("-", "_"))
    interrupt(function, "in", tmp_path / "out", kind, **OPTIONS[kind])
    before = len(done)
    assert run_tool(kind, output=tmp_path / "out", dry_run=True).pairs_left
    assert run_tool(kind, output=tmp_path / "out").to_pandas().equals(expected)
    assert 0 < before < len(done)
    assert sorted(tiles.first_number for _, tiles in done) == [*range(done[0][0].tile_count)]


@pytest.mark.parametrize("kind", OPTIONS)
def test_a_state_of_another_layout_is_not_restored(chromosome, monkeypatch, kind):
    reducers = []
    watch_reducers(monkeypatch, lambda _, reducer, *__: reducers.append(reducer))
    run_tool(kind)
    for state in ({}, {"a": np.arange(3), "b": np.arange(3)}, {"band": np.zeros(9, np.uint8)}):
        assert not reducers[0].restore(state)


@pytest.mark.parametrize("kind", OPTIONS)
def test_a_block_of_perfect_ld_leaves_a_small_carry(
    tmp_path, monkeypatch, block_size, single_tiles, kind
):
    # All 500,000 pairs are in LD, and a bit for each would be 62 bytes a variant.
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(clumping, "_MOST_NEIGHBOURS", 128)
    block_size(64)
    rng = np.random.default_rng(0)
    ids = [f"v{row}" for row in range(1000)]
    genotypes = linked_genotypes(rng, 1000, 64, 0)
    dscan.from_array(genotypes, "in", ids=ids, positions=np.arange(1, 1001))
    write_statistics(tmp_path / "stats", rng.random(1000) / 10)
    carries = []
    sent_bytes = []

    def measure(pass_, reducer, tiles, sent):
        carries.append(sum(array.nbytes for array in reducer.state().values()))
        sent_bytes.append(len(pickle.dumps(sent)))

    watch_reducers(monkeypatch, measure)
    table = run_tool(kind).to_pandas()
    # The finder of blocks has a tally and up to two entries of candidates for each variant.
    assert max(carries) < 1000 * (80 if kind == "ld-blocks" else 20)
    assert max(sent_bytes) < 64 * 64
    found_one_block = {
        "prune": lambda: table.kept.sum() == 1,
        "clump": lambda: table.TOTAL.tolist() == [999],
        "ld-blocks": lambda: table.NSNPS.tolist() == [1000],
        "ld-score": lambda: np.allclose(table.L2, 1000),
    }
    assert found_one_block[kind]()


@pytest.mark.parametrize("kind", OPTIONS)
def test_more_memory_allows_more_tiles_on_their_way(chromosome, monkeypatch, kind):
    passes = []
    watch_reducers(monkeypatch, lambda pass_, *_: passes.append(pass_))
    bounds = []
    for megabytes in (500, 2000):
        run_tool(kind, memory=f"{megabytes}MB")
        bounds.append(passes[-1].most_tiles_out)
    assert 0 < 2 * bounds[0] < bounds[1]


def test_the_memory_that_ld_scores_need_includes_the_sums_of_all_annotations(tmp_path):
    variants, annotations = 20_000, 100
    store = dscan.simulate(tmp_path / "in", cases=10, controls=10, variants=variants, seed=0)
    lines = [" ".join(f"a{column}" for column in range(annotations))]
    lines += [" ".join("1" * annotations)] * variants
    (tmp_path / "annot").write_text("\n".join(lines))
    named = []
    for options in ({}, {"annotations": tmp_path / "annot"}):
        with pytest.raises(dscan.InputError, match="Give --memory") as refusal:
            dscan.ld_score(store, window_kb=1, memory="330MB", **options)
        named.append(int(re.search(r"--memory (\d+)MB", str(refusal.value))[1]))
    # Those on their way from the workers take up to 32 MB more.
    assert named[1] - named[0] > 32 + 2 * 8 * variants * annotations / 1e6 - 10


def test_workers_count_the_moments_that_are_too_many_to_send(chromosome, monkeypatch, tmp_path):
    (tmp_path / "samples").write_text("\n".join(dscan.open_store("in").samples[::2]))
    expected = run_tool("ld-score", samples=tmp_path / "samples").to_pandas()
    monkeypatch.setattr(windows, "_LARGEST_OPTIONAL_COLUMN", 0)
    run = Execution.run

    def run_as_sent(execution, pass_, reducer):
        sent = pickle.loads(pickle.dumps(pass_))
        assert pass_.source.columns.keys() - sent.source.columns.keys() == {"moments"}
        return run(execution, sent, reducer)

    monkeypatch.setattr(Execution, "run", run_as_sent)
    assert run_tool("ld-score", samples=tmp_path / "samples").to_pandas().equals(expected)
