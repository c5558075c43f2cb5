"""Countercurrent cascades: simulate, design, fit to a plant, follow it in time, and advise."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
