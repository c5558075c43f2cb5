from .bench import VirtualBench as VirtualBench
from .steady_plant import VirtualPlant as VirtualPlant
