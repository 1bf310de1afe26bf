"""The HTTP API as both of its ends know it, and the end that calls: `Client`."""
