"""The rules of running and restarting. Events go in and decisions come out; there is no clock, thread or I/O."""
