"""The four training phases, their schedule, and caches of frozen work."""
