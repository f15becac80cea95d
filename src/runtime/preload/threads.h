/* Starts and stops the samplers in each of the program's threads. */
#pragma once

/* Where the kernel left the count of arguments, then the arguments and the environment. */
extern void *main_stack_end __asm__("__libc_stack_end");

void threads_adopt_main(void);
