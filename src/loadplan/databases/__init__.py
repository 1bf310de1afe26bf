"""One small adapter per database. Each is imported only when a connection of its kind is used."""
