"""Flax backbones and heads, and the files that hold their weights."""
