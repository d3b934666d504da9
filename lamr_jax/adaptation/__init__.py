"""Stage 2: one inner loop, the methods that it runs, and the adapted classifier."""
