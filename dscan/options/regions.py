"""Regions as people write them."""

import re
from dataclasses import dataclass

from dscan.messages.display import excerpt
from dscan.messages.errors import InputError
from dscan.options.limits import MAX_DIGITS


@dataclass(frozen=True)
class Region:
    """A whole contig, or its positions within `bounds`, which are 1-based and inclusive."""

    contig: str
    bounds: tuple[int, int] | None = None

    @classmethod
    def parse(cls, text: str) -> "Region":
        """Parse CHR:START-END. Any other text is a contig's name, which may hold a colon."""
        match = re.fullmatch(r"(.+):\s*(\d[\d,]*)\s*-\s*(\d[\d,]*)", text.strip())
        if not match:
            return cls(text.strip())
        numbers = [number.replace(",", "") for number in match.groups()[1:]]
        if max(map(len, numbers)) > MAX_DIGITS:
            raise InputError(
                f"The region {excerpt(text)} has a position of more than {MAX_DIGITS} digits. "
                "Correct it, or name only the contig to take all of it."
            )
        start, end = map(int, numbers)
        if start > end:
            raise InputError(f"The region {text} ends before it starts. Write CHR:START-END.")
        return cls(match[1], (start, end))

    def __str__(self) -> str:
        return self.contig + (f":{self.bounds[0]}-{self.bounds[1]}" if self.bounds else "")
