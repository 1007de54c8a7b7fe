"""Where stores and results lie: on a file system, or on S3-compatible storage."""

import os

from dscan.errors import InputError
from dscan.outputs import local_path
from dscan.storage.folder import Folder
from dscan.storage.local import LocalFolder
from dscan.storage.s3 import S3Folder

__all__ = ["Folder", "LocalFolder", "S3Folder", "folder_at", "refuse_nested"]


def folder_at(path: object) -> Folder:
    path = os.fspath(path) if isinstance(path, os.PathLike) else path
    if isinstance(path, str) and path.lower().startswith("s3://"):
        return S3Folder.at(path)
    return LocalFolder(local_path(path))


def refuse_nested(target: Folder) -> None:
    for parent in target.parents():
        try:
            nested = parent.exists("_dscan/manifest.json")
        except OSError:
            # Permission is often given for one prefix alone.
            return
        if nested:
            raise InputError(
                f"{target} is inside the result {parent}, where programs would take it for part "
                "of that hit table. Choose a path outside."
            )
