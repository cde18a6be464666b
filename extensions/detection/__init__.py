"""DetectionOutput, which turns the raw predictions of an SSD into a list of boxes."""
