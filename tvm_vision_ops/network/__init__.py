"""The plan for a network's layers: what fuses, which layout it has, and which weights are packed.

A host reads its graph into `Node`s with the functions of `movement`, `arithmetic` and `operators`,
and gets back the `Step`s of a `Plan`. Nothing here knows which host that is.
"""
