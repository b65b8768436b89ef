"""Reads everything that failed in a job, which blame must account for."""
