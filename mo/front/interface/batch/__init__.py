"""`--batch`. A model that was exported for one sample is followed op by op, and mended to take several."""
