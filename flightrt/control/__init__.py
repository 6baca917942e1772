"""The flight law: observer, reference, PID, guard, supervisor, observation and action."""
