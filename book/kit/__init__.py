"""What the chapters use to show their results: numbers for prose, figures, tables and claims."""

from book.kit.computed import glue
from book.kit.show import DATA, figure, outside_checks, say, start, table

__all__ = ["DATA", "figure", "glue", "outside_checks", "say", "start", "table"]
