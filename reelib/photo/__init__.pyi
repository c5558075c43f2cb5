from ._from_papers import MRABCNN as MRABCNN
from ._from_virtual import VirtualBench as VirtualBench
from .sensor import ColorSensor as ColorSensor
