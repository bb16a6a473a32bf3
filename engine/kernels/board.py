"""The table of integers through which a team of threads shares a kernel. Python and the kernels both read it."""

ROW = 16
"""Cells that different threads write lie a row apart, in different cache lines."""
FIRST_SEAT, MOST_SEATS = 2, 1024

OPEN, LAUNCHES, FUNCTION, ARGUMENTS, MEMBERS, JOBS, PROGRESS, RECESSES, YIELD = range(9)
"""The leader's notices. OPEN is the number of the launch that members may join, or 0. PROGRESS is the address of a
`Control`'s cells, and YIELD that of the system's function which lets another thread run."""
INSIDE = ROW
"""How many members are in the kernel."""

NEXT, END, STRETCHES_DONE, BOARD, SCRATCH = range(5)
"""In the row of each seat: its stretch of the jobs, how many stretches it has found empty, and two addresses."""
