"""Float policies to int8."""
