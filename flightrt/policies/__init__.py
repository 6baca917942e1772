"""What a policy file is: its contract, presets and provenance, and the bundled actors."""
