"""`--transformations_config`: replacements that a JSON file places by the names of the source's nodes."""
