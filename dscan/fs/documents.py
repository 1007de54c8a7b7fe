"""Parsing the JSON and TOML that users give, within limits of size and nesting."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any

import numpy as np

from dscan.fs.streams import open_file
from dscan.fs.text_limits import binary_size
from dscan.messages.errors import InputError
from dscan.options.limits import MAX_JOB_FILE_BYTES, MAX_JSON_BYTES, MAX_NESTING

# The closing quotes are optional, so that one that is missing never starts the search again.
_STRING = rb'"(?:[^"\\\n]++|\\.)*+"?'
_JSON_STRINGS = re.compile(_STRING)
_TOML_STRINGS_AND_COMMENTS = re.compile(
    rb'"""(?:[^"\\]++|\\[\s\S]|"(?!""))*+"{0,5}|'
    rb"'''(?:[^']++|'(?!''))*+'{0,5}|"
    rb"'[^'\n]*+'?|#.*|" + _STRING
)
_LONGEST_WORD = 100
_LONG_WORD = re.compile(rb"(?<!\w)\w{%d}" % (_LONGEST_WORD + 1))
# Each dot of a key such as a.b.c is a level.
_DEEP_KEY = re.compile(rb"\.(?:[\w \t-]*+\.){%d}" % MAX_NESTING)


def read_json(path: Path) -> Any:
    """Read a JSON file. Raise InputError beyond a limit, and ValueError if it is no JSON."""
    return parse_json(_read_at_most(path, MAX_JSON_BYTES, "JSON"), path)


def check_json_size(source: object, size: int) -> None:
    """Refuse JSON of `size` bytes before it is read, if that is too much."""
    _check_size(source, size, MAX_JSON_BYTES, "JSON")


def parse_json(content: bytes, source: object) -> Any:
    """Parse the JSON of `source`, which errors name."""
    text = content.decode(json.detect_encoding(content))
    _check_nesting(source, _JSON_STRINGS.sub(b"", text.encode()))
    return json.loads(text, parse_int=_as_int)


def _as_int(digits: str) -> int | float:
    """Read an integer. One of thousands of digits, which Python refuses, becomes infinite."""
    return int(digits) if len(digits) <= _LONGEST_WORD else float(digits)


def read_job_toml(path: Path) -> dict[str, Any]:
    """Read the TOML of a job file."""
    content = _read_at_most(path, MAX_JOB_FILE_BYTES, "a job file")
    try:
        text = content.decode(json.detect_encoding(content))
        _check_toml(path, text)
        return tomllib.loads(text)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line} is not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Text goes in straight quotes, as in "
            'output = "hits", and each scan under a [[scan]] line of its own.'
        ) from error


def _read_at_most(path: Path, max_bytes: int, kind: str) -> bytes:
    """Read a whole file, and refuse it if it has more than `max_bytes`."""
    with open_file(path) as file:
        _check_size(path, path.stat().st_size, max_bytes, kind)
        # A pipe does not know its size.
        content = file.read(max_bytes + 1)
    _check_size(path, len(content), max_bytes, kind)
    return content


def _check_size(source: object, size: int, max_bytes: int, kind: str) -> None:
    """Refuse a document whose `size` is above `max_bytes`, dscan's limit for its `kind`."""
    if size > max_bytes:
        raise InputError(
            f"{source} has more than {binary_size(max_bytes)}, which is dscan's limit for {kind}. "
            "Check that it is the right file."
        )


def _check_toml(path: Path, text: str) -> None:
    """Refuse TOML that is nested too deeply or has overlong words, on which tomllib would hang."""
    syntax = _TOML_STRINGS_AND_COMMENTS.sub(
        lambda match: b"\n" * match[0].count(b"\n"), text.encode()
    )
    _check_nesting(path, syntax)
    if key := _DEEP_KEY.search(syntax):
        raise _too_deep_error(path, syntax, key.start())
    if word := _LONG_WORD.search(syntax):
        raise InputError(
            f"{_file_and_line(path, syntax, word.start())}: a number or key has more than "
            f"{_LONGEST_WORD} characters. Correct it, or put it in quotes if it is text."
        )


def _check_nesting(source: object, syntax: bytes) -> None:
    """Check the depth of brackets in a document that has been stripped of its strings."""
    depth = 0
    step = 1 << 20
    for first in range(0, len(syntax), step):
        codes = np.frombuffer(syntax[first : first + step], np.uint8)
        opens = (codes == ord("[")) | (codes == ord("{"))
        closes = (codes == ord("]")) | (codes == ord("}"))
        depths = depth + np.cumsum(opens.astype(np.int8) - closes)
        is_deep = depths > MAX_NESTING
        if is_deep.any():
            raise _too_deep_error(source, syntax, first + int(is_deep.argmax()))
        depth = int(depths[-1])


def _too_deep_error(source: object, syntax: bytes, offset: int) -> InputError:
    """Return the error for a document that is nested too deeply at `offset`."""
    return InputError(
        f"{_file_and_line(source, syntax, offset)}: lists or tables are nested more than "
        f"{MAX_NESTING} deep, which is dscan's limit. Correct that line, or check that it is the "
        "right file."
    )


def _file_and_line(source: object, syntax: bytes, offset: int) -> str:
    """Return `FILE, line N` for an offset in a document."""
    line = syntax.count(b"\n", 0, offset) + 1
    return f"{source}, line {line}"
