from .mrab_cnn import MRABCNN as MRABCNN
from .sae_mbdffn import SAEMBDFFN as SAEMBDFFN
