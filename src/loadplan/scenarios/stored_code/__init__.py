"""Steps whose code comes from a stored version, while they work in the folder that has the data."""
