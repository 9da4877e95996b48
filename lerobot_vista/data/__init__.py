"""Batch keys, calibration columns, and what a policy needs to know about its dataset."""
