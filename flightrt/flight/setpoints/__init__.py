"""Set-points that come into a running flight: from a program, a UDP port or the sticks."""
