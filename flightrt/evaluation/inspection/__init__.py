"""What `inspect` does with an actor: nudges, test flights, and the search for a mend."""
