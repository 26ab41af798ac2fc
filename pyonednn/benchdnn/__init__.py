"""The language in which oneDNN's benchdnn states a product, read and written.

`pyonednn bench` reads it and PYONEDNN_VERBOSE writes it, so it knows descriptors but no primitive.
Its parsers raise `InvalidArguments` for a slip, and `Unimplemented` for what only oneDNN can run.
"""
