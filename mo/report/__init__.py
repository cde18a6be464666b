"""What a compile did, as plain data and as a page."""
