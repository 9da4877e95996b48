"""Measuring and picturing trained checkpoints."""
