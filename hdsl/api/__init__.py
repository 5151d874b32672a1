"""The jobs that front ends call, and the only place where concrete back ends are chosen."""
