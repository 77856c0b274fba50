"""What mpirr adds to gdb: the `mpirr` commands, a prompt that shows the position, and backtraces without mpirr."""

import os
import sys

import gdb

# An installation may be read-only, or shared.
sys.dont_write_bytecode = True
sys.path.insert(0, os.path.dirname(os.path.abspath(__file__)))

import mpirr_commands  # noqa: E402
import mpirr_fortran  # noqa: E402
import mpirr_frames  # noqa: E402
import mpirr_stepping  # noqa: E402

# As in journal/stacks/control.h: they bring a signal to the program's handler.
gdb.execute("handle SIG59 SIG60 nostop noprint pass", to_string=True)
mpirr_commands.register()
mpirr_fortran.register()
mpirr_frames.register()
mpirr_stepping.register()
