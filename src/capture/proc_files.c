#include "capture/proc_files.h"

#include <dirent.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"

enum {
    MAX_PROC_FILE = 256 << 20
};

/* Fields of /proc/PID/stat, numbered as proc(5) numbers them. */
enum {
    STAT_PARENT = 4,
    STAT_USER_TIME = 14,
    STAT_KERNEL_TIME,
    STAT_CHILDREN_USER_TIME,
    STAT_CHILDREN_KERNEL_TIME,
    STAT_THREADS = 20,
};

static bool read_proc(pid_t pid, const char *name, struct buffer *contents)
{
    AUTO_FREE char *path = format_string("/proc/%d/%s", pid, name);
    return read_file(path, MAX_PROC_FILE, contents);
}

bool proc_read_status(pid_t pid, struct proc_status *status)
{
    AUTO_BUFFER struct buffer contents = {0};
    /* The name, which is in parentheses, may itself hold any character. */
    char *at = read_proc(pid, "stat", &contents) ? strrchr(buffer_string(&contents), ')') : NULL;
    if (!at || strlen(at) < 3)
        return false;
    char state = at[2];
    at += 3;
    int64_t fields[STAT_THREADS + 1];
    for (int i = STAT_PARENT; i <= STAT_THREADS; i++)
        fields[i] = strtoll(at, &at, 10);
    int64_t tick = SECOND / sysconf(_SC_CLK_TCK);
    *status = (struct proc_status){
        .own = {(fields[STAT_USER_TIME] + fields[STAT_KERNEL_TIME]) * tick,
                fields[STAT_KERNEL_TIME] * tick},
        .children = {(fields[STAT_CHILDREN_USER_TIME] + fields[STAT_CHILDREN_KERNEL_TIME]) * tick,
                     fields[STAT_CHILDREN_KERNEL_TIME] * tick},
        .has_exited = state == 'Z' && fields[STAT_THREADS] <= 1,
    };
    return state != 'X';
}

char *proc_thread_name(pid_t pid, pid_t tid)
{
    AUTO_FREE char *name = format_string("task/%d/comm", tid);
    AUTO_BUFFER struct buffer contents = {0};
    return read_proc(pid, name, &contents) && contents.count
               ? copy_prefix(contents.items, contents.count - 1)
               : NULL;
}

bool proc_read_command(pid_t pid, struct buffer *words)
{
    return read_proc(pid, "cmdline", words);
}

bool proc_list_threads(pid_t pid, u32_vector *tids)
{
    AUTO_FREE char *path = format_string("/proc/%d/task", pid);
    DIR *folder = opendir(path);
    if (!folder)
        return false;
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (entry->d_name[0] != '.')
            vector_push(tids, (uint32_t)strtoul(entry->d_name, NULL, 10));
    closedir(folder);
    return true;
}

/* "START-END rwxp OFFSET MAJOR:MINOR INODE PATH" */
static bool parse_code_mapping(char *line, struct proc_mapping *mapping)
{
    *mapping = (struct proc_mapping){.start = strtoull(line, &line, 16)};
    mapping->end = strtoull(line + (*line == '-'), &line, 16);
    if (strlen(line) < sizeof " rwxp" || line[3] != 'x')
        return false;
    mapping->offset = strtoull(line + strlen(" rwxp"), &line, 16);
    line += strspn(line, " ");
    mapping->file.inode = strtoull(line + strcspn(line, " "), &line, 10);
    mapping->file.path = line + strspn(line, " ");
    return true;
}

bool proc_each_code_mapping(pid_t pid, void (*visit)(void *context, const struct proc_mapping *),
                            void *context)
{
    AUTO_BUFFER struct buffer contents = {0};
    if (!read_proc(pid, "maps", &contents))
        return false;
    AUTO_VECTOR VECTOR(struct proc_mapping) mappings = {0};
    char *rest = NULL;
    for (char *line = strtok_r(buffer_string(&contents), "\n", &rest); line;
         line = strtok_r(NULL, "\n", &rest)) {
        struct proc_mapping mapping;
        if (parse_code_mapping(line, &mapping))
            vector_push(&mappings, mapping);
    }
    AUTO_FREE char *link = format_string("/proc/%d/exe", pid);
    AUTO_FREE char *program = realpath(link, NULL);
    vector_each (mapping, &mappings)
        if (program && strcmp(mapping->file.path, program) == 0)
            visit(context, mapping);
    vector_each (mapping, &mappings)
        visit(context, mapping);
    return true;
}

bool proc_read_setting(const char *path, int64_t *value)
{
    AUTO_BUFFER struct buffer contents = {0};
    if (!read_file(path, MAX_PROC_FILE, &contents))
        return false;
    *value = strtoll(buffer_string(&contents), NULL, 10);
    return true;
}
