#include "textflag.h"

// func readCounterTwice(count int)
TEXT ·readCounterTwice(SB), NOSPLIT, $0-8
	MOVQ count+0(FP), CX
again:
	RDTSC
	RDTSC
	DECQ CX
	JG   again
	RET
