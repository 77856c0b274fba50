// rr aborts a recording at a system call that it does not know, or an unknown request to one that it does. These are
// made to fail before rr sees them, with the error of a kernel that lacks them, which programs are written to expect.
#pragma once

// For this process and all that it starts. False, with errno, if it cannot be done.
bool refuse_what_rr_does_not_know();
