"""From the launches of a test suite to specs. Only `recorder`, `arguments`, `contents` and `origins` need torch.

    seen                                     in the spec
    numbers, flags, words, dtypes, options   axes
    strides                                  a layout such as `transposed`, else the strides; args such as `x.stride(0)`
    up to 1,024 integers or booleans         their values
    more of them                             `arange()` or `permutation()` if they are just that. Other indices keep
                                             their values in a file; data that leads to no address keeps its limits
    a size of a tensor or of the grid        a parameter's name if the source ties the two or they vary together
    floats                                   the default values; `uniform(low, high)` if all had one sign
    a tensor that is stored to               an output; with `values` if it is also read or only partly written
    a tuple, a descriptor, a jitted          an arg that builds it. The tensor behind the descriptor `x` is `x_data`
    function, a tensor given twice
    a tuned kernel's grid function           a formula that gives the same grid under each config, else a table
    a kernel defined inside a function       a copy of its source, with the values that its decorators chose

A kernel gets its 200 smallest launches, and at most 16 from each process that differ only in values and in arguments
that are not `tl.constexpr`.
"""
