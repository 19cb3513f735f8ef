"""What would happen if: a step simulated from measured costs, on other devices or absent ones."""
