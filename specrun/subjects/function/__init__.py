"""A Python function as a subject. It is made into a case with a `call`, and so gets all that such a case gets."""
