"""What the API answers, for the server and its commands alike. Fields may be added, and never changed."""
