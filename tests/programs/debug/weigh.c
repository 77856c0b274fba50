// A library that is built again after the recording, with its variable at another place.
#ifdef REBUILT
long added[64] = {1};
#endif
long factor = 3;

long weigh(long number) { return factor * number; }
