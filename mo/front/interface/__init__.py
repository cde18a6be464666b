"""The flags that change what a model takes and gives: cuts, frozen values, shapes, the batch, types and layouts."""
