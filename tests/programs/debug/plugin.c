// A library that the program loads, and unloads again.
int plugin_calls = 40;

void plugged_in(void) { ++plugin_calls; }
