"""Entity matching with very few labels."""
