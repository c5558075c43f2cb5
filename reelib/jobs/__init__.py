"""The jobs, and the `reelib run` command that runs them.

A job named `fit-cascade` is two files: its notebook, `book/jobs/fit-cascade.py`, and its module,
`reelib/jobs/fit_cascade.py`. The module declares `Parameters`, and holds each step as a function.
The notebook calls the steps in order. Nothing else lists the jobs; `simulate` is the one to copy.
"""
