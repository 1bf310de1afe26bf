"""ODI's ways to start, stop and watch loads: its scripts and its web service."""
