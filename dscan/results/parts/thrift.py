"""As much of Thrift's compact protocol as it takes to write Parquet's headers and footer."""

from typing import TypeAlias

Value: TypeAlias = "int | str | bytes | list[Value] | Struct"
Struct: TypeAlias = "dict[int, Value]"
"""Fields by their numbers, which ascend in steps of at most 15."""


class Long(int):
    """An i64. Any other int is an i32."""


_TYPES: dict[type, int] = {int: 5, Long: 6, str: 8, bytes: 8, list: 9, dict: 12}


def varint(number: int) -> bytes:
    """Encode a number that is not negative in groups of seven bits, the lowest first."""
    encoded = bytearray()
    while number >= 128:
        encoded.append(number & 127 | 128)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def encode(value: Value) -> bytes:
    """Serialise a value in Thrift's compact protocol.

    Numbers must not be negative. An empty list is written as a list of structs.
    """
    if isinstance(value, int):
        return varint(2 * value)
    if isinstance(value, str):
        return encode(value.encode())
    if isinstance(value, bytes):
        return varint(len(value)) + value
    if isinstance(value, list):
        kind = _TYPES[type(value[0]) if value else dict]
        size = len(value)
        head = bytes([size << 4 | kind]) if size < 15 else bytes([0xF0 | kind]) + varint(size)
        return head + b"".join(map(encode, value))
    fields = bytearray()
    last = 0
    for number, field in value.items():
        fields.append((number - last) << 4 | _TYPES[type(field)])
        fields += encode(field)
        last = number
    return bytes(fields) + b"\0"
