"""The pure core: facts go in, and changed rows and effects come out. No I/O, clock or randomness.

Only what is true of the world is stored (`state`). How far an operation has come is not: a `run`
walks the definition, does whatever differs, and passes over the rest. So recovery from a crash, a
retry and a newer request are all one thing, a new walk from the top.

`machine` is the way in.
"""
