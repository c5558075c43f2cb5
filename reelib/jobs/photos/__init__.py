"""What the jobs on photos share: their parameters, their table, their scores and their pictures."""
