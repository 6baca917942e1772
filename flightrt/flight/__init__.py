"""One flight on any link: its configuration, its assembly and its summary."""
