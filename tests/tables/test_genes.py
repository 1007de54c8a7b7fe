import pytest

from dscan import InputError
from dscan.tables.genes import read_genes


def genes(tmp_path, text, contig="10"):
    (tmp_path / "genes").write_text(text.replace("|", "\t"))
    return [(g.name, g.start, g.end) for g in read_genes(tmp_path / "genes", contig, 1, 10**7)]


def test_copies_of_a_gene_stay_apart(tmp_path):
    bed = "10|99|200|Y|0|+\n10|149|300|Y|0|+\n10|8999|9100|Y|0|+\n10|9|20|.\n10|14|30|.\n"
    assert genes(tmp_path, bed) == [("", 10, 20), ("", 15, 30), ("Y", 100, 300), ("Y", 9000, 9100)]
    exons = [(100, "a"), (500, "a"), (9000, "a_2")]
    gtf = "".join(
        f'chr10|x|exon|{at}|{at + 9}|.|+|.|gene_id "Y"; transcript_id "{attributes}";\n'
        for at, attributes in exons
    )
    assert genes(tmp_path, gtf) == [("Y", 100, 509), ("Y", 9000, 9009)]


def test_refseq_with_its_accessions_and_nested_transcripts(tmp_path):
    lines = [
        "region|1|99999|.|+|.|ID=r;Name=10;chromosome=10;genome=chromosome",
        "gene|100|190|.|+|.|ID=g;Name=MIR1",
        "primary_transcript|100|190|.|+|.|ID=p;Parent=g;Name=NR_1",
        "miRNA|110|130|.|+|.|ID=m;Parent=p",
        "exon|110|130|.|+|.|ID=e;Parent=m",
    ]
    text = "".join(f"NC_000010.11|RefSeq|{line}\n" for line in lines)
    assert genes(tmp_path, text) == [("MIR1", 100, 190)]


def test_other_spellings_and_other_formats(tmp_path):
    assert genes(tmp_path, '"chrX"|"9"|"20"|"A"\n', "23") == [("A", 10, 20)]
    with pytest.raises(InputError, match=r"begin with 585.*refGene"):
        genes(tmp_path, "585|NM_1|chr10|+|100|200\n")
