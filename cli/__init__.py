"""Commands, and the wiring that joins the parts."""
