"""A mixer-settler cascade in time, with mass-action chemistry, meters and a laboratory."""
