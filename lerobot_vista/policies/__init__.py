"""LeRobot configs, policies and processors. LeRobot finds them by these module and class names."""
