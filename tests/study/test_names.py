"""The names by which files tell variants apart."""

import dscan
from tests.studies import make_study


def test_an_id_is_replaced_if_it_is_none_or_recurs_however_far_away(tmp_path):
    study = make_study(1, 40_000, 8)
    bed = study.write_bed(tmp_path / "study.bed")
    text = bed.with_suffix(".bim").read_text()
    changed = {3: "twin", 39_000: "twin", 35_000: "."}
    for row, name in changed.items():
        text = text.replace(f"\tv{row}\t", f"\t{name}\t")
    bed.with_suffix(".bim").write_text(text)
    expected = [
        f"1:{position}:A:C" if row in changed else f"v{row}"
        for row, position in enumerate(study.position)
    ]
    assert dscan.prune(bed, max_r2=1).to_pandas().id.tolist() == expected
