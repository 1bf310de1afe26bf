"""Where instances, runs and logs are kept. No SQL of our own stands outside this package and `databases`."""
