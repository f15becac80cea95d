/* Starts and stops the samplers in each of the program's threads. */
#pragma once

/* The initial stack pointer, which points at argc, followed by argv and the environment. */
extern void *main_stack_end __asm__("__libc_stack_end");

void threads_adopt_main(void);
