"""The checks that read a trace of memory accesses. They share one traced run, which the backend has analysed."""
