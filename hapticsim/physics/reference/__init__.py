"""Private. Rigid contact as a complementarity problem, for cross-checking the penalty method."""
