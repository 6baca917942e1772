"""From flight logs to an airframe."""
