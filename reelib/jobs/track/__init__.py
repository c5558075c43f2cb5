"""The `track` job: follow a running plant from its log, and say which flows to set."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
