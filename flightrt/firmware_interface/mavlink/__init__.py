"""MAVLink, PX4 and ArduPilot."""
