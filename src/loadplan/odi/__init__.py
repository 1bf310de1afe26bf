"""Oracle Data Integrator's exports, scripts and web service, translated onto the ordinary model and operations."""
