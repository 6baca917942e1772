"""Live torch modules, traced."""
