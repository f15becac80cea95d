/* Works out what a seccomp filter would do to a system call, without making the call. */
#pragma once

#include <linux/filter.h>
#include <stdbool.h>
#include <stdint.h>

/*
 * Whether the call is safe and worth making: no arguments can get the thread killed or signalled,
 * and some are let through. A filter that is too involved to tell counts as forbidding it.
 */
bool seccomp_filter_allows(const struct sock_fprog *filter, uint32_t architecture, uint32_t number);
