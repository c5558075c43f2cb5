"""The hybrid model: the rigorous cascade, fitted to one plant's assays.

`estimator` is the scikit-learn face, and `plant` is what a fit gives. Read on in this order:

| module | what it holds |
|---|---|
| `features`, `departures` | how real stages may differ from ideal ones |
| `products` | the impurity floor, and the check of each product against held-out assays |
| `meters`, `noise` | the errors of the flows and of the assays |
| `regression` | the Bayesian linear model that each step of a fit solves |
| `estimate`, `fitting` | a fit's state, and Gauss-Newton's method |
| `correction` | what the physics leaves unexplained |
| `held_out`, `intervals` | the error on rows that a fit did not see, and how sure a prediction is |
| `review`, `causes`, `diagnosis` | whether the physics fits and, if not, why |
| `learning` | all of these in turn: from a table to a `FittedPlant` |
| `migration` | model files of format 1 |
"""
