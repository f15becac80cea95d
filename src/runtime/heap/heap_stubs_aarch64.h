/* See heap_stubs.h. The thunk has put the original function in x17. */
#pragma once

#define UNUSED_HEAP_STUB "udf #0\n"
/* For a wrapper of six arguments, and for one of seven. */
#define HEAP_STUB(wrapper) "mov x5, x17; b " wrapper "\n"
#define LONG_HEAP_STUB(wrapper) "mov x6, x17; b " wrapper "\n"
