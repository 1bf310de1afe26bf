"""What an operator looks at. Each answer is quick, however large the plans and however long the history."""
