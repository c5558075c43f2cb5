"""What the chapters use to show their results: numbers for prose, figures, tables and claims."""

from book.kit.computed import glue
from book.kit.show import DATA, figure, say, start, table

__all__ = ["DATA", "figure", "glue", "say", "start", "table"]
