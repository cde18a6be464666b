"""`--transformations_config`: replacements that a JSON file locates by the names of the source's nodes."""
