// What no compiler makes of C.
#pragma once

// These hold the bytes of rdtsc, and return them.
unsigned immediate(void), jumped_over(void), called_over(void), after_abort(int fails);
extern const char bare_data[];
// These read the counter, but nobody could be sure of that.
unsigned long long without_table(void), among_data(void);
unsigned long long twice_in_a_row(void);
// No jump fits, as the bytes that follow would lead it into the program itself.
unsigned by_trap(void);
// Nor would one here, but the next instruction can move. If `skips`, it branches to that one, and returns 7.
unsigned by_detour(int skips);
// Crashes if a reading changes a register, a flag or the red zone.
unsigned long long read_and_check(void);

__asm__(
    ".pushsection .text\n"
    "immediate: .cfi_startproc; mov $0x310f, %eax; ret; .cfi_endproc\n"
    "jumped_over: .cfi_startproc; jmp 2f; 1: .byte 0x0f, 0x31; 2: movzwl 1b(%rip), %eax; ret; .cfi_endproc\n"
    "called_over: .cfi_startproc; call 1f; .byte 0x0f, 0x31; 1: pop %rax; movzwl (%rax), %eax; ret; .cfi_endproc\n"
    "after_abort: .cfi_startproc; test %edi, %edi; jnz 1f; movzwl 2f(%rip), %eax; ret\n"
    "1: push %rax; call abort@PLT; nop; 2: .byte 0x0f, 0x31, 0xc3; .cfi_endproc\n"
    "bare_data: .byte 0x0f, 0x31, 0x48, 0xc1, 0xe2, 0x20\n"
    "without_table: rdtsc; shl $32, %rdx; or %rdx, %rax; ret\n"
    "among_data: .cfi_startproc; rdtsc; shl $32, %rdx; or %rdx, %rax; ret; .byte 0x06; .cfi_endproc\n"
    "by_trap: .cfi_startproc; rdtsc; .byte 5, 0, 0, 0, 0; ret; .cfi_endproc\n"
    "by_detour: .cfi_startproc; push %rbp; mov %rsp, %rbp; mov $7, %eax; test %edi, %edi; jnz 1f\n"
    "rdtsc; 1: mov %eax, -4(%rbp); mov %edx, -8(%rbp); mov -4(%rbp), %eax; pop %rbp; ret; .cfi_endproc\n"
    "twice_in_a_row: .cfi_startproc; rdtsc; rdtsc; shl $32, %rdx; or %rdx, %rax; ret; .cfi_endproc\n"

    "read_and_check: .cfi_startproc\n"
    ".irp name, rcx, rsi, rdi, r8, r9, r10, r11; mov $77, %\\name; .endr\n"
    ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n"
    "  vpcmpeqb %ymm\\n, %ymm\\n, %ymm\\n; movq $77, -8 * \\n - 8(%rsp)\n"
    ".endr\n"
    "mov $0x80, %al; add %al, %al; std\n"
    "rdtsc; mov %rdx, %rdx; jnc 1f; jno 1f; jnz 1f\n"
    ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n"
    "  vpmovmskb %ymm\\n, %edx; inc %edx; jnz 1f; cmpq $77, -8 * \\n - 8(%rsp); jne 1f\n"
    ".endr\n"
    ".irp name, rcx, rsi, rdi, r8, r9, r10, r11; cmp $77, %\\name; jne 1f; .endr\n"
    "pushf; pop %rdx; cld; test $0x400, %edx; jz 1f\n"
    "vzeroupper; ret\n"
    "1: ud2; .cfi_endproc\n"
    ".popsection");
