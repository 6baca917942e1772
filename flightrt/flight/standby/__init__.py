"""A second process, with the PID and no actor, that takes over the link when the control process falls silent."""
