"""Explanations that the exercises with a `block` argument share."""

CHUNKED = "`chunk(block)` makes `block` pieces, whatever their size. `split(block)` makes pieces of that size."
OWN_BLOCK_SIZE = "Your blocks have a size of their own. `block` is how the caller trades memory for speed."
