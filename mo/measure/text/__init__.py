"""Feeds for a language model from token ids alone, from an encoder's inputs, or from text that it samples itself.

Start at `language_model`. `interface` says what each input is for and builds one feed, `decoder` drives the cache and
generates, `token_ids` reads the user's ids, and `steps` cuts a `Text` into the prefill and steps that the result takes.

It is the source that is run, since the result may be restricted to one phase of decoding, or to a batch of 1.
"""
