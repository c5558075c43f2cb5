"""The contents of a solution, read from its photo."""

from reelib.lazy import exports

__getattr__, __all__ = exports(
    __name__, {"MRABCNN": "networks", "ColorSensor": "sensor", "VirtualBench": "bench"}
)
