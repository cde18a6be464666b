"""--quantize: a model in fewer bits."""
