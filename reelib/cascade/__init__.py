"""Countercurrent cascades: simulate, design, fit to a plant, and advise."""

from reelib.lazy import exports

__getattr__, __all__ = exports(
    __name__,
    {
        "simulate": "steady",
        "simulate_dynamics": "dynamics",
        "design": "sizing",
        "reconcile": "readings",
        "advise": "advice",
        "SAEMBDFFN": "networks",
        "HybridCascade": "hybrid",
        "VirtualPlant": "plant",
    },
)
