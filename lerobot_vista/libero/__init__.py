"""The LIBERO benchmark: its protocol and tasks, calibrated views of them, and its demonstrations."""
