"""Incidents: one for each cause of trouble, and the pages that they send."""
