"""The one loop that joins the engine, the scenarios and the repository."""
