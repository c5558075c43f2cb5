from .bench import VirtualBench as VirtualBench
from .running.disturbances import Disturbances as Disturbances
from .running.laboratory import Laboratory as Laboratory
from .running.operators import PIOperator as PIOperator
from .running.plant import RunningPlant as RunningPlant
from .steady_plant import VirtualPlant as VirtualPlant
