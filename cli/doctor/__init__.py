"""The checks behind `firstfault doctor`. None of them changes anything."""
