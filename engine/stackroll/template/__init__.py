"""The template language: loading, compiling, evaluating and checking. Pure: no I/O."""
