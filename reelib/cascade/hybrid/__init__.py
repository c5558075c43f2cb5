"""The rigorous steady cascade, fitted to a plant."""
