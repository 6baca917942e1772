"""The flight log: its format, its writer, and what can be made of one. `runtime.log_reader` opens it."""
