"""The many-seed experiments behind the verdicts on the two papers. `make studies` runs them."""
