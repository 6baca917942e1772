"""What flightrt talks to over a wire: autopilots, and boards that run its C."""
