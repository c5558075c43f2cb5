"""From an ore to a sized plant: the order of cuts, each cascade, and its equipment."""
