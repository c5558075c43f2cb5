from ._from_papers import MRABCNN as MRABCNN
from ._from_virtual import VirtualBench as VirtualBench
from .box_widget import draw_boxes as draw_boxes
from .sensor import ColorSensor as ColorSensor
