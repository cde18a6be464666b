"""One compile from start to end. Start at `api`; `pipeline` lists the transforms, and `stages` has the checks."""
