"""Hard dynamics and public tables, and the peers that the experts are compared with."""
