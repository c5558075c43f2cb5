"""Rare-earth solvent extraction: cascade profiles, contents from photos, and set points."""

from reelib.lazy import exports

__getattr__, __all__ = exports(
    __name__, {"read_table": "tables", "save": "storage", "load": "storage"}
)
