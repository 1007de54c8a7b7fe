"""Files: folders on a file system or on S3, locks, drafts, checksums and streams of text."""

import os

from dscan.fs.folder import Folder
from dscan.fs.local import LocalFolder
from dscan.fs.paths import local_path, new_folders, reading, unique, writing
from dscan.fs.s3 import S3Folder


def folder_at(path: object) -> Folder:
    """Return the `Folder` for a local path or an s3:// address."""
    path = os.fspath(path) if isinstance(path, os.PathLike) else path
    if isinstance(path, str) and path.lower().startswith("s3://"):
        return S3Folder.at(path)
    return LocalFolder(local_path(path))
