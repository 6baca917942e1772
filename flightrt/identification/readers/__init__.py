"""Each kind of log, as one set of signals."""
