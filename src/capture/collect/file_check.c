#include "capture/collect/file_check.h"

static void open_and_read(struct job *job)
{
    struct file_check *check = (struct file_check *)job;
    CLEANUP(elf_file_deinit) struct elf_file file;
    struct error *error = check->module ? module_open_again(check->module, &file)
                                        : elf_file_init(&file, check->descriptor);
    if (!error)
        check->read(check, &file);
    error_free(error);
}

static void report_and_free(struct job *job)
{
    AUTO_FREE struct file_check *check = (struct file_check *)job;
    check->report(check);
    module_release(check->module);
}

void file_check_submit(struct worker *worker, struct file_check *check)
{
    check->job = (struct job){.work = open_and_read, .conclude = report_and_free};
    module_retain(check->module);
    worker_submit(worker, &check->job);
}
