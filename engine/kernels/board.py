"""The table of integers through which a team of threads shares a kernel. Python and the kernels both read it."""

ROW = 16
"""Cells that different threads write lie a row apart, in different cache lines."""
FIRST_SEAT, MOST_SEATS = 2, 1024

OPEN, LAUNCHES, FUNCTION, ARGUMENTS, MEMBERS, JOBS, PROGRESS, RECESSES, YIELD, CLOCK, LATEST = range(11)
"""The leader's notices. OPEN is the number of the launch that members may join, or 0. PROGRESS is the address of a
`Control`'s cells. YIELD and CLOCK are those of the system's functions which let another thread run, and tell the time.
LATEST is that of the room where each launch is left as a command."""
INSIDE = ROW
"""How many members are in the kernel."""

NEXT, END, STRETCHES_DONE, BOARD, SCRATCH, TIME = range(6)
"""In the row of each seat: its stretch of the jobs, how many stretches it has found empty, two addresses, and room for
what the clock says."""

LENGTH, OWN_JOBS, ROOM, TASK, POINTERS, HEADER = range(6)
"""The words of a command: how many it has, its jobs, the scratch memory for each thread, its function, and how many of
the arguments are pointers. From HEADER on come the arguments, pointers first."""
LONGEST_COMMAND = 512
