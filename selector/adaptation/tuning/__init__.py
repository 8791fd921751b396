"""`selector tune`: learn a mix of features that selects well for a task (Ruder & Plank 2017)."""
