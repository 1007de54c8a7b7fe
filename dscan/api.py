"""The public functions."""

import inspect
import os
from collections.abc import Callable
from functools import partial
from textwrap import indent
from typing import TYPE_CHECKING, Any, TypeVar

from dscan.errors import InputError
from dscan.options import ClusterOptions, EpistasisOptions, LdOptions, OutputOptions
from dscan.options.declare import Options, declared_in, pick, refuse_unknown
from dscan.outputs import local_path, refuse_nested, writing
from dscan.progress import Reporter, ignore
from dscan.results.folder import Folder
from dscan.results.manifest import PRIVATE
from dscan.results.result import Result
from dscan.store.layout import looks_like_store
from dscan.store.reader import Store

if TYPE_CHECKING:
    from distributed import Client

PathLike = str | os.PathLike[str]
F = TypeVar("F", bound=Callable[..., Any])


def _takes(*classes: type[Options]) -> Callable[[F], F]:
    """Show the options of `classes` in a function's signature and docstring, for `**options`."""

    def decorate(function: F) -> F:
        signature, options = inspect.signature(function), declared_in(*classes)
        keywords = [
            inspect.Parameter(
                o.name, inspect.Parameter.KEYWORD_ONLY, default=o.default, annotation=o.type
            )
            for o in options
        ]
        parameters = [*list(signature.parameters.values())[:-1], *keywords]
        function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        described = "\n".join(f"{o.name}: {o.metadata['help']}" for o in options)
        function.__doc__ = f"{inspect.getdoc(function)}\n\nOptions:\n{indent(described, '    ')}"
        return function

    return decorate


def import_genotypes(
    input: PathLike, output: PathLike, *, overwrite: bool = False, progress: Reporter | None = None
) -> Store:
    """Import a VCF or a PLINK bed fileset into a store at `output`.

    A store that is already there is kept if it came from the same files. Another is replaced
    only with `overwrite`. `progress` is called now and then with a `dscan.Progress`.
    """
    from dscan.formats import find_source
    from dscan.scans.importing import import_source

    options, path = OutputOptions(overwrite=overwrite), local_path(output)
    refuse_nested(path)
    source = find_source(local_path(input))
    with writing(path):
        import_source(source, source.digest(), path, options.overwrite, _reporter(progress))
    return Store(path)


def open_store(path: PathLike) -> Store:
    """Open a store that `import_genotypes` wrote."""
    return Store(local_path(path))


def open_result(path: PathLike) -> Result:
    """Open the result of a scan, finished or not."""
    return Result(Folder(local_path(path)))


def open_either(path: PathLike) -> Store | Result:
    where = local_path(path)
    if (where / PRIVATE).exists():
        return open_result(where)
    if looks_like_store(where):
        return open_store(where)
    cause = "is neither a store nor a result" if where.exists() else "does not exist"
    raise InputError(f"{where} {cause}. Give the output path of `dscan import` or of a scan.")


@_takes(EpistasisOptions, ClusterOptions, OutputOptions)
def epistasis(
    input: Store | PathLike,
    output: PathLike,
    *,
    client: "Client | None" = None,
    progress: Reporter | None = None,
    **options: Any,
) -> Result:
    """Test pairs of variants for joint association with case status.

    `input` is a store or a genotype file. The hits go to the folder `output`; calling this again
    continues an unfinished result and leaves a finished one alone. The scan runs on `client`, else
    on Dask's active client, else on threads of this process. `progress` is called now and then
    with a `dscan.Progress`.
    """
    return _scan("epistasis", input, output, client, progress, options)


@_takes(LdOptions, ClusterOptions, OutputOptions)
def ld(
    input: Store | PathLike,
    output: PathLike,
    *,
    client: "Client | None" = None,
    progress: Reporter | None = None,
    **options: Any,
) -> Result:
    """Measure linkage disequilibrium between pairs of variants.

    With no region or window, all pairs are scanned, across chromosomes too. `input`, `output`,
    `client` and `progress` are as for `dscan.epistasis`.
    """
    return _scan("ld", input, output, client, progress, options)


def _scan(
    kind: str,
    input: Store | PathLike,
    output: PathLike,
    client: "Client | None",
    progress: Reporter | None,
    options: dict[str, Any],
) -> Result:
    from dscan.cluster.connect import connect, users_client
    from dscan.kernels import local_kernel
    from dscan.scans.request import SCANS, Request

    scan_options = SCANS[kind][0]
    refuse_unknown(options, scan_options, ClusterOptions, OutputOptions)
    request = Request(
        kind=kind,
        input=local_path(input.path if isinstance(input, Store) else input),
        output=Folder(local_path(output)),
        options=pick(scan_options, options),
        overwrite=pick(OutputOptions, options).overwrite,
    )
    where = partial(connect, users_client(client), pick(ClusterOptions, options))
    local_kernel()  # A bad DSCAN_ISA is better found before anything is written.
    with writing(request.output.root):
        request.run(where, _reporter(progress))
    return Result(request.output)


def _reporter(progress: Reporter | None) -> Reporter:
    if progress is not None and not callable(progress):
        raise InputError("progress must be a function that takes a dscan.Progress, such as print.")
    return progress or ignore
