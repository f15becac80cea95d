/*
 * Included before each file of the test. It puts the swap of weakly ordered processors in the place
 * of x86's assembly, which ThreadSanitizer cannot see into. With WEAKENED, the file's releases and
 * acquires are relaxed, for the test to show that it notices.
 */
#include <stdatomic.h>

#ifdef WEAKENED
#undef __ATOMIC_RELEASE
#undef __ATOMIC_ACQUIRE
#define __ATOMIC_RELEASE __ATOMIC_RELAXED
#define __ATOMIC_ACQUIRE __ATOMIC_RELAXED
#define memory_order_release memory_order_relaxed
#define memory_order_acquire memory_order_relaxed
#endif

#if defined(__x86_64__) && defined(IS_WRITER)
#define machine_replace replace_in_assembly
#include "runtime/core/inline_x86_64.h"
#undef machine_replace
#include "runtime/core/weak_replace.h"
#endif
