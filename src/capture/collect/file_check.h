/* Searches a binary on a worker thread, as its symbols or its data can be of any size. */
#pragma once

#include "capture/collect/worker.h"
#include "unwind/module.h"

/* The first member of an allocated struct that holds the check's input and result. */
struct file_check {
    struct job job;
    /* On the worker's thread, with a handle of its own. Skipped if the file cannot be opened. */
    void (*read)(struct file_check *check, const struct elf_file *file);
    /* On the drain thread. The check is freed afterwards. */
    void (*report)(struct file_check *check);
    struct module *module; /* or NULL, for the file that `descriptor` is open on */
    int descriptor;
};

/* Takes the check, and its descriptor. It keeps the module open. */
void file_check_submit(struct worker *worker, struct file_check *check);
