"""What commands read from files and URLs."""
