#include "capture/processes/process_facts.h"

#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/escape.h"

enum {
    LONGEST_COMMAND = 16 << 10,
    INFO_HAS_EXIT = 1 << 3,
};

/* The first version of the kernel's struct pidfd_info, which older headers lack. */
struct handle_info {
    uint64_t mask;
    uint64_t cgroup;
    uint32_t ids[11];
    int32_t exit_code;
};

#define GET_HANDLE_INFO _IOWR(0xff, 11, struct handle_info)

char *command_line_of(struct text words)
{
    struct buffer line = {0};
    for (const char *word = words.start; word < text_end(words); word += strlen(word) + 1) {
        if (word > words.start)
            buffer_add_char(&line, ' ');
        escape_shell_word(&line, word);
    }
    return buffer_release(&line);
}

void process_facts_read_birth(struct process_facts *facts, pid_t pid)
{
    int handle = (int)syscall(SYS_pidfd_open, pid, 0);
    struct rlimit limit;
    /* Descriptors are needed more elsewhere. */
    if (handle >= 0 && getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
        (rlim_t)handle > limit.rlim_cur / 2) {
        close(handle);
        handle = -1;
    }
    facts->handle = handle + 1;
    if (proc_is_in_other_namespace(pid, "pid"))
        facts->inner_pid = proc_inner_id(pid, pid);
}

bool process_facts_read_command(struct process_facts *facts, pid_t pid)
{
    AUTO_BUFFER struct buffer words = {0};
    proc_read_command(pid, &words);
    /* A server that has written a title there pads it with zeroes. */
    while (words.count > 1 && !vector_last(&words) && !words.items[words.count - 2])
        words.count--;
    if (!words.count)
        return false;
    bool is_cut = words.count > LONGEST_COMMAND;
    words.count = LESSER(words.count, LONGEST_COMMAND);
    const char *first = buffer_string(&words);
    bool is_title = strlen(first) + 1 >= words.count && strchr(first, ' ');
    AUTO_FREE char *line = is_title ? copy_string(first) : command_line_of(buffer_text(&words));
    free(facts->command);
    facts->command = format_string("%s%s", line, is_cut ? " ..." : "");
    facts->command_ns = monotonic_ns();
    return true;
}

void process_facts_read_end(struct process_facts *facts, pid_t pid)
{
    /* While other threads run on, neither is final. */
    if (proc_read_exit_status(pid, &facts->status)) {
        facts->has_status = true;
        facts->final_cpu_ns = GREATER(facts->final_cpu_ns, proc_cpu_clock_ns(pid));
    }
}

void process_facts_read_status(struct process_facts *facts)
{
    struct handle_info info = {.mask = INFO_HAS_EXIT};
    if (!facts->handle || ioctl(facts->handle - 1, GET_HANDLE_INFO, &info) != 0 ||
        !(info.mask & INFO_HAS_EXIT))
        return;
    facts->has_status = true;
    facts->status = info.exit_code;
}

void process_facts_merge(struct process_facts *facts, struct process_facts *news)
{
    if (news->command && news->command_ns > facts->command_ns) {
        free(facts->command);
        facts->command = TAKE(news->command);
        facts->command_ns = news->command_ns;
    }
    facts->inner_pid = facts->inner_pid ?: news->inner_pid;
    if (!facts->handle) {
        facts->handle = news->handle;
        news->handle = 0;
    }
    facts->status = news->has_status ? news->status : facts->status;
    facts->has_status |= news->has_status;
    facts->final_cpu_ns = GREATER(facts->final_cpu_ns, news->final_cpu_ns);
}

void process_facts_deinit(struct process_facts *facts)
{
    free(facts->command);
    if (facts->handle)
        close(facts->handle - 1);
    *facts = (struct process_facts){0};
}
