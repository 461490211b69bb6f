"""Scripts that run in the peers' own environment, where Battleship is not installed."""
