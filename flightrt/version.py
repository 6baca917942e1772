"""The one place that holds the version. The build reads it here."""

__version__ = "0.2.0"
