"""The compiled solver and integrator."""
