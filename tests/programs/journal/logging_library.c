// A library that opens its log as it is loaded.
#include <stdio.h>

__attribute__((constructor)) static void open_log(void) {
  remove("library.old");
  FILE* log = fopen("library.log", "w");
  fputs("loaded\n", log);
  fclose(log);
}
