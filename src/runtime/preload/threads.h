/* Starts and stops the samplers in each of the program's threads. */
#pragma once

void threads_adopt_main(void);
