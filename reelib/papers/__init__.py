"""The two papers' models, SAE-MBDFFN and MRAB-CNN, with their features and rivals.

Read beside the cascade paper: `sae_mbdffn`. Read beside the photo paper: `features`, `selection`,
`mrab_cnn` and `baselines`. Both networks learn through `training`.

The rest is in neither paper, and can be skipped. `domain` and `screening` refuse rows and photos
unlike those fitted, `program` and `forest` make training fast, and `format_1` opens old files.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
