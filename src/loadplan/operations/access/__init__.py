"""Users, their credentials and the audit trail."""
