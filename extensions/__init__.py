"""The bundled extensions. They use the public API alone, as any third party's do."""
