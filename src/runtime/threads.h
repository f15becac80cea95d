/* Follows the program's threads, by standing in for the functions that create them. */
#pragma once

/* Where the kernel left the count of arguments, then the arguments and the environment. */
extern void *main_stack_end __asm__("__libc_stack_end");

void threads_find_originals(void);
void threads_adopt_main(void);
