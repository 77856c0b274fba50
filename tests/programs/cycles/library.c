unsigned long long in_library(void) {
  return __builtin_ia32_rdtsc();  // library reads
}
