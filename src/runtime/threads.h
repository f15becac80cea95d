/* Follows the program's threads, by standing in for the functions that create them. */
#pragma once

void threads_find_originals(void);
void threads_adopt_main(void);
