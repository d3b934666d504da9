"""Stage 1: one pmap loop and its objectives."""
