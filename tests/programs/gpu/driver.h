// What a program uses of driver.c.
#pragma once

#include <stddef.h>

#ifdef HIP
#define START hipInit
#else
#define START cuInit
#endif

int START(unsigned flags);
void* gpu_allocate(size_t size);
void gpu_run(void (*kernel)(double*, double), double* array, double value);
// From then on every copy fails.
void gpu_fault(void);
void gpu_wait_for_ever(void);
void gpu_open_to_adapter(int is_open);
