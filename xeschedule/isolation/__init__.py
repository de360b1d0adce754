"""Run native code that may crash or hang, or that keeps state, outside this process.

`workers` keeps an object in another process. `forks` runs one call in a process of its own, by way
of a worker if this process has threads.
"""
