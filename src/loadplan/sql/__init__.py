"""SQL as text: tokens, statements, transactions and placeholders. Nothing here talks to a database."""
