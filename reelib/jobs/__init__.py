"""The `reelib run` command, the report, and the steps of each job."""
