"""How numerical code runs: the float64 scope, compiling, blocks of rows, and general-purpose solvers."""
