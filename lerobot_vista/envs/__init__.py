"""LeRobot envs."""
