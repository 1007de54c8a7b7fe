"""PLINK 1 binary filesets: .bed, .bim and .fam."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from io import BufferedIOBase, BufferedReader
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dscan.arrays import Bits, pack, row_bytes
from dscan.fs.streams import check_limits, decompressed
from dscan.genotypes.calls import Genotypes, VariantBatch
from dscan.genotypes.formats.plink import files as plink
from dscan.genotypes.formats.reading import ReadContext
from dscan.messages.errors import InputError
from dscan.options.limits import FILESET_VARIANTS

_MAGIC = b"\x6c\x1b"
_HEADER_BYTES = 3
BATCH_BYTES = 1 << 20
# A compressed file is inflated only so far beyond its expected end.
_EXCESS_BYTES = 1 << 20


@contextmanager
def read(files: list[Path], context: ReadContext) -> Iterator[Genotypes]:
    """Open a .bed with its .bim and .fam. It may be compressed, or ordered by sample."""
    bed, bim, fam = files
    check_limits(bim, FILESET_VARIANTS)
    pedigree = plink.read_fam(fam, context.options)
    samples = len(pedigree)
    variants = sum(1 for _ in plink.read_columns(bim, 5))
    with ExitStack() as stack:
        stream, file = stack.enter_context(decompressed(bed))
        header = stream.read(_HEADER_BYTES)
        if header not in (_MAGIC + b"\0", _MAGIC + b"\1"):
            raise InputError(
                f"{bed} does not start like a PLINK .bed. Write it again with `plink --make-bed`."
            )
        is_uncompressed = stream is file
        by_variant = header[2] == 1
        rows, columns = (variants, samples) if by_variant else (samples, variants)
        expected = _HEADER_BYTES + rows * ((columns + 3) // 4)

        def check_size(actual: int) -> None:
            """Refuse a .bed whose size does not fit the numbers of variants and samples."""
            if actual != expected:
                is_exact = is_uncompressed or actual < expected + _EXCESS_BYTES
                size = f"{actual:,}" if is_exact else f"at least {actual:,}"
                raise InputError(
                    f"{bed} has {size} bytes, but the {variants:,} variants of {bim.name} and "
                    f"the {samples:,} samples of {fam.name} need {expected:,}. One of the three is "
                    "truncated, was edited or belongs to another fileset. Copy all three again."
                )

        if is_uncompressed:
            check_size(bed.stat().st_size)
        if by_variant:
            batches = _read_variant_major(bed, stream, samples, variants, context, check_size)
        else:
            if not is_uncompressed:
                # Each batch takes a little of every sample's row, which needs a file that seeks.
                file = stack.enter_context(tempfile.TemporaryFile())  # type: ignore[arg-type]
                file.write(header)
                limit = expected + _EXCESS_BYTES
                while file.tell() < limit and (piece := stream.read(BATCH_BYTES)):
                    file.write(piece)
                check_size(file.tell())
            batches = _read_sample_major(file, samples, variants, context)
        yield plink.fam_genotypes("bed", pedigree, _with_labels(batches, bim, context))


def _read_variant_major(
    bed: Path,
    file: BufferedIOBase,
    samples: int,
    variants: int,
    context: ReadContext,
    check_size: Callable[[int], None],
) -> Iterator[dict[str, Bits]]:
    """Yield the bit planes of a .bed that has a row for each variant, in batches."""
    width = (samples + 3) // 4
    step = max(1, min(BATCH_BYTES // width, 8192))
    sample_mask = pack(np.ones(samples, np.bool_))

    def batches() -> Iterator[Bits]:
        """Yield the .bed's rows as bytes, and check its size and the padding of each row."""
        padding: set[int] = set()
        for start in range(0, variants, step):
            rows = min(step, variants - start)
            content = file.read(rows * width)
            # The size of a compressed file shows only at its end.
            if len(content) < rows * width or start + rows == variants:
                excess = file.read(_EXCESS_BYTES)
                check_size(_HEADER_BYTES + start * width + len(content) + len(excess))
            codes = np.frombuffer(content, np.uint8).reshape(rows, width)
            # Writers fill a row's spare bits with one value. Calls there are of unlisted samples.
            padding |= set((codes[:, -1] >> 2 * (samples % 4 or 4)).tolist())
            if len(padding) > 2:
                raise InputError(
                    f"{bed} holds calls for more than the {samples:,} samples of its .fam, "
                    "which must have lost lines. Restore the .fam."
                )
            context.advance((start + rows) / variants)
            yield codes

    def decode(codes: Bits) -> dict[str, Bits]:
        """Convert rows of two-bit codes to bit planes."""
        padded = np.zeros((len(codes), 2 * row_bytes(samples)), np.uint8)
        padded[:, :width] = codes
        words = padded.view(np.uint64)
        return _planes(_even_bits(words), _even_bits(words >> np.uint64(1)), sample_mask)

    return context.pool.map(decode, batches())


def _read_sample_major(
    file: BufferedReader, samples: int, variants: int, context: ReadContext
) -> Iterator[dict[str, Bits]]:
    """Yield the bit planes of a .bed that has a row for each sample, in batches of variants."""
    width = (variants + 3) // 4
    step = max(1, 4 * BATCH_BYTES // samples)
    sample_mask = pack(np.ones(samples, np.bool_))
    for start in range(0, width, step):
        codes = np.empty((samples, min(step, width - start)), np.uint8)
        for sample, row in enumerate(codes):
            file.seek(_HEADER_BYTES + sample * width + start)
            file.readinto(row.data)
        bits = np.unpackbits(codes, axis=1, bitorder="little").T[: 2 * (variants - 4 * start)]
        yield _planes(pack(bits[0::2] == 1), pack(bits[1::2] == 1), sample_mask)
        context.advance((start + codes.shape[1]) / width)


def _even_bits(words: NDArray[np.uint64]) -> Bits:
    """Pack bits 0, 2, 4 and so on of each 64-bit word into 32 bits."""
    words = words & np.uint64(0x5555555555555555)
    for shift, mask in enumerate(
        [0x3333333333333333, 0x0F0F0F0F0F0F0F0F, 0x00FF00FF00FF00FF, 0x0000FFFF0000FFFF, 0xFFFFFFFF]
    ):
        words |= words >> np.uint64(1 << shift)
        words &= np.uint64(mask)
    return words.astype(np.uint32).view(np.uint8)


def _planes(low: Bits, high: Bits, sample_mask: Bits) -> dict[str, Bits]:
    """Convert the low and high bits of .bed codes to bit planes, masked by `sample_mask`.

    High bit first, the codes are 00 for two copies of the .bim's column 5, 01 for missing, 10 for
    one copy and 11 for none.
    """
    return {
        "het": high & ~low & sample_mask,
        "hom_alt": ~(high | low) & sample_mask,
        "missing": low & ~high & sample_mask,
    }


def _with_labels(
    batches: Iterator[dict[str, Bits]], bim: Path, context: ReadContext
) -> Iterator[VariantBatch]:
    """Join each batch of bit planes with its lines of the .bim."""
    lines = plink.read_columns(bim, 5)
    for planes in batches:
        rows = list(islice(lines, len(planes["het"])))
        # As in PLINK, five columns lack the centimorgans, and any beyond the sixth are ignored.
        contig, ids, *others = zip(*(cells[:6] for _, cells in rows), strict=True)
        position_texts, alt, ref = others[-3:]
        positions = [
            plink.parse_position(bim, number, text, context)
            for (number, _), text in zip(rows, position_texts, strict=True)
        ]
        position = np.array(positions, np.int64)
        cm = np.array([*map(plink.parse_centimorgans, others[0])]) if len(others) > 3 else None
        yield VariantBatch(
            contig=contig, position=position, cm=cm, id=ids, ref=ref, alt=alt, planes=planes
        )
