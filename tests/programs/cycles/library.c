unsigned long long in_library(void) {
  return __builtin_ia32_rdtsc();  // library reads
}

unsigned long long at_load;
__attribute__((constructor)) static void note_load(void) { at_load = __builtin_ia32_rdtsc(); }
