"""One short file an experiment."""
