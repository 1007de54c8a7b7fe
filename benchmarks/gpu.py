"""Every figure of this machine's GPUs, as a Markdown table. Nothing else should be running."""

import argparse
import sys
from pathlib import Path

from benchmarks import gpu_engines
from benchmarks.timing import Word, dscan, row
from dscan.kernels.cuda.device import Device
from dscan.messages.errors import DscanError

REPEATS = 3


def command(name: str, kind: str, store: Path, out: Path, gpus: str, target: str = "") -> None:
    """The first run may have to compile and check the kernels, so it is timed apart."""
    from benchmarks.stages import stages
    from dscan import open_result

    scan: list[Word] = [kind, store, "-o", out, "--gpus", gpus]
    first, later = dscan(*scan), dscan(*scan, repeats=REPEATS)
    info = open_result(out).info()
    devices = ", ".join(sorted({worker["device"] for worker in info["workers"]}))
    figure = f"{later.seconds:.1f} s (the first run {first.seconds:.1f} s), on {devices}"
    row(name, f"`dscan {kind} --gpus {gpus}`", figure, target)
    row(name, "its stages", stages(kind, store, out, gpus=gpus))


def commands(folder: Path) -> None:
    from benchmarks import data
    from benchmarks.commands import check_planted
    from dscan import open_result
    from dscan.machine.gpus import find_gpus

    out, count = folder / "result", len(find_gpus())
    command("start", "epistasis", data.tiny(folder).store, out, "0")
    wide, crohns = data.wide(folder), data.crohns(folder)
    command("wide", "ld", wide.store, out, "0")
    check_planted("wide", wide, out, 0.2)
    for gpus in dict.fromkeys(["0", ",".join(map(str, range(count)))]):
        command("crohns", "epistasis", crohns.store, out, gpus, "5 s on an H100" * (gpus == "0"))
        check_planted("crohns", crohns, out, open_result(out).info()["threshold"]["statistic"])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path("build/bench"), help="for the data")
    parser.add_argument(
        "--only", choices=["engines", "commands"], help="the engines need neither Dask nor Zarr"
    )
    arguments = parser.parse_args()
    device = Device()
    print(f"{device.card.name}, sm_{device.card.capability}, {device.compiler.version}\n")
    print("| Workload | Measure | Figure | Target |\n|---|---|---|---|")
    # The commands come first, while this process has no context that could keep them off the card.
    if arguments.only != "engines":
        arguments.folder.mkdir(parents=True, exist_ok=True)
        commands(arguments.folder.absolute())
    if arguments.only != "commands":
        gpu_engines.run(device)


if __name__ == "__main__":
    try:
        main()
    except DscanError as error:
        sys.exit(f"Error: {error}")
