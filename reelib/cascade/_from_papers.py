"""A name that this package exports from another; a lazy stub can only name its own modules."""

from reelib.papers.sae_mbdffn import SAEMBDFFN as SAEMBDFFN
