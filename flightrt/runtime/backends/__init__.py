"""What evaluates an actor's network."""
