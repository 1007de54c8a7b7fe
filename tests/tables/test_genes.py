from pathlib import Path

import pandas as pd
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


TWO_GENES = [("ALPHA", 1500, 2500), ("BETA", 3500, 5500)]
BIOMART = (
    "Gene stable ID,Gene description,Gene end (bp),Gene start (bp),Strand,Gene name,"
    'Chromosome/scaffold name\nG1,"first, of\ntwo",2500,1500,1,ALPHA,1\nBETA,,5500,3500,-1.0,,1\n'
    "1,,900,800,1,FAR,19\n"
)


@pytest.mark.parametrize(("name", "strands"), [("genes.loc", ["+", "-"]), ("coords.tsv", ["", ""])])
def test_the_tables_of_magma_and_ldsc(name, strands):
    found = read_genes(Path(__file__).parents[1] / "inputs/files/gene-tables" / name, "1", 1, 10**7)
    assert [(gene.name, gene.start, gene.end) for gene in found] == TWO_GENES
    assert [gene.strand for gene in found] == strands


@pytest.mark.parametrize(
    "text",
    [
        "1|19|800|900\nALPHA|1|1500|2500\nBETA|1|3500|5500\n",
        "1|19|800|NA|-|FAR\n2|1|1500|2500|+|ALPHA\n3|1|3500|5500|-|BETA\n",
        "1|300|800|900|-|FAR\n4|300|800|900|-|FAR\n2|1|1500|2500|+|ALPHA\n3|1|3500|5500|-|BETA\n",
        "1 X 800 900 FAR\n2 1 1500 2500 ALPHA\n3 1 3500 5500 BETA\n#4 1 10 20 GONE\n",
        "19 800 900 FAR\n1 1500 2500 ALPHA\n1 3500 5500 BETA\n",
        "track name=genes\n#chrom|start|end|name\n1|1499|2500|ALPHA\n1|3499|5500|BETA\n",
        "chrom,chromStart,chromEnd,name\nchr1,1499,2500,ALPHA\nchr1,3499,5500,BETA\n",
        'chr start end gene\n"1" 19 800 900 "FAR"\n"2" 1 1500 2500 ALPHA\n"3" 1 3500 5500 BETA\n',
        "Genes;;;\r\n;;;\r\nChr;Symbol;Start;Stop\r\n1.0;ALPHA;1,500;2500\r\n1;BETA;3500;5500\r\n",
        BIOMART,
        '1 x gene 1500 2500 . + . gene_name "ALPHA"\n1 x gene 3500 5500 . - . gene_name "BETA"\n',
    ],
)
def test_each_layout_gives_the_same_genes(tmp_path, text):
    assert genes(tmp_path, text, "1") == TWO_GENES


def test_biomarts_strands_and_parquet(tmp_path):
    (tmp_path / "mart.csv").write_text(BIOMART)
    pd.read_csv(tmp_path / "mart.csv").to_parquet(tmp_path / "mart.parquet")
    for name in ("mart.csv", "mart.parquet"):
        assert [gene.strand for gene in read_genes(tmp_path / name, "1", 1, 9999)] == ["+", "-"]


def test_a_bed_whose_names_are_numbers_stays_a_bed(tmp_path):
    bed = "1|9|200|7001|0|+\n1|1499|2500|7002|0|-\n"
    assert genes(tmp_path, bed, "1") == [("7001", 10, 200), ("7002", 1500, 2500)]


def test_a_refseq_gtf_matches_names_and_accessions(tmp_path):
    accessions = {"A": "NC_000001.11", "B": "NC_000010.11", "C": "NC_000023.11", "D": "NC_012920.1"}
    gtf = "".join(
        f'{accession}|RefSeq|exon|5|9|.|+|.|gene_id "{name}"; transcript_id "NM_{name}";\n'
        for name, accession in accessions.items()
    )
    for name, contig in [
        *zip("ABCD", ["chr1", "10", "X", "chrM"], strict=True),
        *accessions.items(),
    ]:
        assert genes(tmp_path, gtf, contig) == [(name, 5, 9)]
    with pytest.raises(InputError, match=r"has no contig NC_000001\.10"):
        genes(tmp_path, gtf, "NC_000001.10")


def test_a_refseq_gff_matches_the_genotypes_accessions(tmp_path):
    lines = ["region|1|99|.|+|.|chromosome=1;genome=chromosome", "gene|5|9|.|+|.|ID=g;Name=A"]
    gff = "".join(f"NC_000067.7|RefSeq|{line}\n" for line in lines)
    for contig in ("1", "NC_000067.7"):
        assert genes(tmp_path, gff + "##FASTA\n>1\nACGT\n", contig) == [("A", 5, 9)]
