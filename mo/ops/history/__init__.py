"""How ops changed across opsets: `lifting` gives an op its newest meaning, and `spelling` writes it for a target."""
