"""A running cascade, followed in time from its log: the estimator, the filter, the controller."""
