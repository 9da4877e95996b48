"""The Piper arm, its leader and cameras, and a simulated arm that speaks the same CAN frames."""
