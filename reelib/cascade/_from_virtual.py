"""A name that this package exports from another; a lazy stub can only name its own modules."""

from reelib.virtual.steady_plant import VirtualPlant as VirtualPlant
