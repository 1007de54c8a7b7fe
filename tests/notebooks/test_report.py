"""The report, in a browser without a network."""

import shlex

import numpy as np
import pytest

import dscan
from tests.helpers import run

pytestmark = pytest.mark.notebook

NAMES = ["<script>document.title='x'</script>", "<img/src=x/onerror=alert(1)>", "{{7*7}}&amp;$x$"]


@pytest.fixture(scope="module")
def browser(program):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        # No name resolves, so the browser's own services reach nothing either.
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND"]
        yield driver.chromium.launch(executable_path=program("chromium"), args=offline)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("<b>it's")
    rng = np.random.default_rng(0)
    genotypes = rng.binomial(2, 0.5, (30, 400))
    ids = [*NAMES, *(f"rs{n}" for n in range(27))]
    status = (genotypes[0] % 2 != genotypes[1] % 2) ^ (rng.random(400) < 0.2)
    store = dscan.from_array(genotypes, folder / "in", ids=ids, phenotype=status)
    hits = dscan.epistasis(store, folder / "hits", ld_width=0, top=40)
    refined = dscan.refine(hits, folder / "refined")
    return {"hits": hits, "refined": refined, "ld": dscan.ld(store, folder / "ld", min_r2=0.005)}


@pytest.mark.parametrize(("name", "pictures"), [("hits", 3), ("refined", 3), ("ld", 1)])
def test_the_page_works_offline_keeps_names_as_text_sorts_and_repeats_the_scan(
    browser, results, tmp_path, name, pictures
):
    result = results[name]
    page = browser.new_page(offline=True)
    events = []
    run("report", result.path, "-o", tmp_path / "report.html")
    for event in ("request", "dialog", "pageerror", "console"):
        page.on(event, events.append)
    page.goto(address := (tmp_path / "report.html").as_uri())
    assert [event.url for event in events] == [address]
    assert page.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True] * pictures
    assert result.path in page.title()
    assert page.locator("script").count() == 1

    def column(heading):
        offset = page.locator("#leads thead th").all_inner_texts().index(heading)
        return page.locator(f"#leads td:nth-child({offset + 1})").all_inner_texts()

    rows = result.to_pandas().query("is_lead") if name == "refined" else result.to_pandas()
    assert sorted(column("id_a")) == sorted(rows.id_a)
    assert {*column("id_a")} & {*NAMES}
    for is_falling in (False, True):
        page.get_by_role("button", name="pos_b").click()
        assert [*map(int, column("pos_b"))] == sorted(rows.pos_b, reverse=is_falling)

    *_, command = page.inner_text("#command").splitlines()
    words = shlex.split(command)[1:]
    words[words.index("-o") + 1] = tmp_path / "again"
    assert run(*words).returncode == 0
    assert dscan.open_result(tmp_path / "again").to_pandas().equals(result.to_pandas())
