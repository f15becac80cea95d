/* Finds a libdwell of a release whose rings differ from this one's, and so records nothing. */
#pragma once

#include "capture/collect/collector.h"

/* Warns if the file, a program or a library, holds one. */
void old_libdwell_check(struct collector *collector, const struct elf_file *file, const char *path);
/* The same on a worker thread, once for each module. */
void old_libdwell_check_module(struct collector *collector, struct module *module);
/* For a module of an attached process, in which no door was found. */
void old_libdwell_check_attached(struct collector *collector, struct module *module);
