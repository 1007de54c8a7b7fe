"""What the results of `epistasis`, `refine` and `ld` have in common."""

from typing import ClassVar

from dscan.messages.errors import InputError
from dscan.options import ExportOptions
from dscan.results.result import Result


class PairResult(Result):
    """A result whose hits may be grouped into locus pairs, each with a lead."""

    lead_column: ClassVar[str | None] = None
    """The boolean column that marks the leads, if the hits are grouped."""

    def _flag_to_export(self, options: ExportOptions) -> str | None:
        """Return the column of leads if --leads is given, which only a grouped result allows."""
        if not options.leads:
            return None
        if not self.lead_column:
            raise InputError(
                f"{self.path} has no leads, since it is not grouped into locus pairs. Group it "
                "first, or leave out --leads."
            )
        return self.lead_column
