"""Run the source and the result, and compare them."""
