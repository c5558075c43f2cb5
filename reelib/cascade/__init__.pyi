from ._from_papers import SAEMBDFFN as SAEMBDFFN
from ._from_virtual import VirtualPlant as VirtualPlant
from .advice import advise as advise
from .dynamics import simulate_dynamics as simulate_dynamics
from .hybrid.estimator import HybridCascade as HybridCascade
from .readings import reconcile as reconcile
from .sizing import design as design
from .steady import simulate as simulate
