"""The hybrid model: the rigorous cascade, fitted to one plant's assays.

`estimator` is the scikit-learn face, and `plant` is what a fit gives. Read on in this order:

| module | what it holds |
|---|---|
| `features`, `departures` | how real stages may differ from ideal ones |
| `products` | the impurity floor, and the check of each product against held-out assays |
| `meters`, `noise` | the errors of the flows and of the assays |
| `regression`, `fitting` | the Bayesian linear model, and Gauss-Newton's method around it |
| `correction`, `intervals` | what the physics leaves unexplained, and how sure a prediction is |
| `learning` | from a table to a `FittedPlant` |
| `diagnosis`, `causes` | whether the physics fits and, if not, why |
| `migration` | model files of format 1 |
"""
