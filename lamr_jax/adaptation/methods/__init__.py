"""One small file a method."""
