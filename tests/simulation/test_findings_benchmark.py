"""The benchmark `false-findings` counts what it says, on a panel with a known answer."""

import numpy as np

from benchmarks.findings import counting
from benchmarks.findings.panels import Panel
from benchmarks.findings.scenarios import SCENARIOS, Scenario, Trait


def twins(_):
    """Return a panel with a contig for each two variants, which are nearly the same."""
    rng = np.random.default_rng(0)
    genotypes = rng.binomial(2, 0.4, (20, 1000)).astype(np.int8).repeat(2, axis=0)
    genotypes[1::2, :50] = 1
    return Panel(genotypes, (np.arange(40) // 2 + 1).astype(str), np.arange(1, 41))


def test_a_finding_is_true_only_in_ld_with_both_planted_ends(tmp_path, monkeypatch, capsys):
    def scenario(planted):
        def draw(panel, stream):
            a, b = panel.genotypes[[0, 30]] - 0.8
            return Trait(a * b + stream.normal(1000), planted)

        return Scenario(twins, draw)

    claims = {"tagged": [(31, 1)], "one-end": [(0, 20)], "null": []}
    for name, planted in claims.items():
        monkeypatch.setitem(SCENARIOS, name, scenario(planted))
    counting.run(tmp_path, tmp_path / "absent", [*claims, "mostly-zeros"], 1)
    assert {
        "| tagged | traits with a false finding | 0 of 1 |  |",
        "| tagged | planted pairs found | 1 of 1 |  |",
        "| one-end | traits with a false finding | 1 of 1 |  |",
        "| one-end | planted pairs found | 0 of 1 |  |",
        "| null | traits with a false finding | 1 of 1 |  |",
        "| null | traits with a scan hit | 1 of 1 |  |",
    } <= set((printed := capsys.readouterr().out).splitlines())
    assert "| mostly-zeros | not run |" in printed
