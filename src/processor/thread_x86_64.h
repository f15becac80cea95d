/* A stopped thread, as x86_64_ptrace.c reads it. */
#pragma once

#include <sys/user.h>

typedef struct user_regs_struct thread_registers;
