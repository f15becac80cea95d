#include "runtime/core/connection.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "runtime/core/doorway.h"
#include "wire/doorway.h"

enum {
    /* Under `ulimit -v`, mapping an extent takes this share of the limit for an instant. */
    STEPS_IN_LIMIT = 256,
    SMALLEST_STEP = 256 << 10,
    NAP_NS = 100000,
    NAPS_FOR_PID = 250,
};

static struct session *session;
struct session_layout connection_layout;
char connection_program_name[EVENT_TASK_NAME_SIZE];
struct attachment connection_attachment;
static bool rings_are_shared;
static uint32_t local_pid; /* as getpid gives it */
static bool is_in_other_pid_namespace;
/* A copy, as the program may clear its environment or write over it. */
static char setting[sizeof SESSION_SETTING + LONGEST_SESSION_VALUE];

#define SESSION_VALUE (setting + sizeof SESSION_VARIABLE)

/*
 * Once connected, the owner word is in a MADV_WIPEONFORK page. So even a child of a raw clone,
 * which runs no fork handlers, finds itself disconnected and cannot write into its parent's rings.
 */
static uint64_t no_owner;
uint64_t *connection_owner_word = &no_owner;

/* The path is under /proc/RECORDER, and that pid may have been reused. So the link is checked. */
static long open_session(const char *variable)
{
    char path[64];
    char link[128];
    const char *expected = strchr(variable, ' ');
    if (!expected || (size_t)(expected - variable) >= sizeof path)
        return -1;
    machine_copy(path, variable, (size_t)(expected - variable));
    path[expected++ - variable] = '\0';
    long length = SYSTEM_CALL(readlinkat, AT_FDCWD, path, link, sizeof link);
    if (length != (long)strlen(expected) || memcmp(link, expected, (size_t)length) != 0)
        return -1;
    return SYSTEM_CALL(openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC);
}

static void start_image(uint32_t pid)
{
    local_pid = (uint32_t)SYSTEM_CALL(getpid);
    /* A ring of an earlier session must not seem to be of this one. */
    static uint32_t last_image;
    uint32_t next = ++session->last_image;
    uint32_t image = last_image = (next > last_image ? next : last_image + 1) & ~IMAGE_IS_INJECTED;
#ifdef INJECTED
    image |= IMAGE_IS_INJECTED;
#endif
    *connection_owner_word = ring_owner(pid, image);
}

static void announce_arrival(uint32_t pid)
{
    uint32_t number = ++session->last_arrival;
    struct arrival *arrival = session_arrival(session, &connection_layout, number);
    arrival->time_ns = machine_now_ns();
    arrival->stamp = (uint64_t)pid << 32 | number;
}

/* 0 if there is no /proc to tell. */
static uint64_t namespace_at(const char *path)
{
    struct stat namespace = {0};
    SYSTEM_CALL(newfstatat, AT_FDCWD, path, &namespace);
    return namespace.st_ino;
}

static uint64_t own_pid_namespace(void)
{
    return namespace_at("/proc/self/ns/pid");
}

/* Another time namespace may shift the clock, and every event would be at the wrong time. */
static bool has_recorders_clock(void)
{
    if (namespace_at("/proc/self/ns/time") == session->time_namespace)
        return true;
    char offsets[64] = ""; /* "monotonic SECONDS NANOSECONDS", and then other clocks */
    machine_read_file("/proc/self/timens_offsets", offsets, sizeof offsets - 1);
    const char *at = offsets;
    while (*at && *at != '\n' && (*at < '1' || *at > '9'))
        at++;
    if (*at != '\n')
        connection_report(TROUBLE_OTHER_CLOCK);
    return *at == '\n';
}

/* See `pid_questions` in struct session. 0 if no answer comes soon. */
static uint32_t ask_for_pid(void)
{
    uint32_t own = (uint32_t)SYSTEM_CALL(getpid);
    uint64_t question = (uint64_t)connection_attachment.pid_namespace << 32 | own;
    _Atomic uint64_t *slot = &session->pid_questions[own % PID_QUESTIONS];
    bool is_posted = false;
    for (int naps = 0; naps < NAPS_FOR_PID && session_is_live(session); naps++) {
        is_posted = is_posted || atomic_compare_exchange_strong(slot, &(uint64_t){0}, question);
        if (is_posted && *slot != question)
            break;
        SYSTEM_CALL(nanosleep, &(struct timespec){.tv_nsec = NAP_NS});
    }
    uint64_t answer = is_posted ? atomic_exchange(slot, 0) : 0;
    return answer & PID_IS_ANSWER ? (uint32_t)(answer & (PID_IS_ANSWER - 1)) : 0;
}

/* This process's id in the recorder's PID namespace, or 0. */
static uint32_t find_own_pid(void)
{
    if (!is_in_other_pid_namespace)
        return (uint32_t)SYSTEM_CALL(getpid);
    if (connection_attachment.pid)
        return connection_attachment.pid_namespace ? ask_for_pid() : 0;
#ifdef INJECTED
    return 0;
#else
    uint32_t pid = doorway_pid_from_proc(session->proc_device);
    if (!pid && session->has_doorway && doorway_is_safe(SESSION_VALUE))
        pid = doorway_ask(SESSION_VALUE, NULL);
    return pid;
#endif
}

static bool take_up_session(void)
{
    SYSTEM_CALL(madvise, session, sizeof *session, MADV_DONTDUMP);
    if (connection_owner_word == &no_owner) {
        void *page = machine_map_private(SESSION_PAGE);
        if (!page || SYSTEM_CALL(madvise, page, SESSION_PAGE, MADV_WIPEONFORK) != 0)
            return false;
        connection_owner_word = page;
    }
    connection_layout = session->layout;
    machine_copy(connection_program_name, program_invocation_short_name,
                 strnlen(program_invocation_short_name, sizeof connection_program_name - 1));
    return true;
}

struct session *connection_map_session(long descriptor)
{
    struct session *mapped = machine_mapped(
        SYSTEM_CALL(mmap, NULL, sizeof *mapped, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor));
    SYSTEM_CALL(close, descriptor);
    return mapped;
}

void connection_close(void)
{
    if (session)
        SYSTEM_CALL(munmap, session, sizeof *session);
    session = NULL;
    *connection_owner_word = 0;
}

static bool can_work(void)
{
    static const short essential[] = {
        SYS_clock_gettime, SYS_getpid,    SYS_gettid,         SYS_mmap,         SYS_mremap,
        SYS_munmap,        SYS_nanosleep, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_sched_yield};
    for (size_t i = 0; i < sizeof essential / sizeof *essential; i++)
        if (system_call_set_has(&machine_forbidden_calls, essential[i]))
            return false;
    return true;
}

bool connection_heed_filter(const struct system_call_set *forbidden)
{
    struct session *live = connection_session();
    for (size_t i = 0; i < SYSTEM_CALL_SET_WORDS; i++) {
        machine_forbidden_calls.words[i] |= forbidden->words[i];
        if (live)
            live->forbidden_calls.words[i] |= forbidden->words[i];
    }
    if (can_work())
        return true;
    connection_report(TROUBLE_SANDBOXED);
    *connection_owner_word = 0;
    connection_owner_word = &no_owner;
    return false;
}

/*
 * A seccomp filter survives exec, but cannot be read back. So a filtered process avoids every
 * system call that any process of the session has forbidden.
 */
static bool heed_inherited_filter(void)
{
    uint64_t any = 0;
    for (size_t i = 0; i < SYSTEM_CALL_SET_WORDS; i++)
        any |= session->forbidden_calls.words[i];
    bool is_filtered = any && (system_call_set_has(&session->forbidden_calls, SYS_prctl) ||
                               SYSTEM_CALL(prctl, PR_GET_SECCOMP) != 0);
    return !is_filtered || connection_heed_filter(&session->forbidden_calls);
}

bool connection_open(char *const *environment)
{
    const char *variable = NULL;
    for (; *environment; environment++)
        if (strncmp(*environment, SESSION_SETTING, strlen(SESSION_SETTING)) == 0)
            variable = *environment;
    if (!variable || strlen(variable) >= sizeof setting)
        return false;
    machine_copy(setting, variable, strlen(variable) + 1);
    uint32_t pid = 0;
    long descriptor = open_session(setting + strlen(SESSION_SETTING));
    if (descriptor < 0 && doorway_is_safe(SESSION_VALUE))
        pid = doorway_ask(SESSION_VALUE, &descriptor);
    if (descriptor < 0)
        return false;
    session = connection_map_session(descriptor);
    is_in_other_pid_namespace = session && session->pid_namespace != own_pid_namespace();
    if (!session || !session_is_live(session) || !heed_inherited_filter() ||
        !has_recorders_clock() || !(pid = pid ?: find_own_pid()) || !take_up_session()) {
        connection_close();
        return false;
    }
    start_image(pid);
    announce_arrival(pid);
    return true;
}

const char *connection_setting(void)
{
    return setting;
}

bool connection_adopt(struct session *mapped, const struct attachment *attachment)
{
    *connection_owner_word = 0;
    session = mapped;
    if (!session || !take_up_session())
        return false;
    connection_attachment = *attachment;
    is_in_other_pid_namespace = attachment->pid_namespace;
    start_image(attachment->pid);
    return true;
}

void connection_share_rings(bool is_on)
{
    rings_are_shared = is_on;
}

static bool has_changed_pid_namespace(void)
{
    /* getppid gives 0 if the parent is outside this process's PID namespace. */
    long parent = SYSTEM_CALL(getppid);
    if (parent == 0)
        connection_attachment.pid_namespace = 0; /* the recorder cannot be asked about this one */
    if (parent == 0 || parent == local_pid)
        return parent == 0;
    /* The parent has ended already, or came from a raw clone, which runs no fork handlers. */
    uint64_t namespace = own_pid_namespace();
    return namespace && namespace != session->pid_namespace;
}

bool connection_resume_in_child(void)
{
    uint32_t pid = 0;
    if (connection_owner_word != &no_owner && session && session_is_live(session)) {
        is_in_other_pid_namespace |= has_changed_pid_namespace();
        if (!(pid = find_own_pid()))
            connection_report(TROUBLE_NO_PROCESS_ID);
    }
    if (pid)
        start_image(pid);
    else if (!connection_attachment.pid)
        connection_owner_word = &no_owner;
    return pid;
}

struct session *connection_session(void)
{
    return connection_owner() && session_is_live(session) ? session : NULL;
}

uint64_t connection_address_space_limit(void)
{
    struct rlimit limit = {.rlim_cur = RLIM_INFINITY};
    SYSTEM_CALL(prlimit64, 0, RLIMIT_AS, NULL, &limit);
    return limit.rlim_cur;
}

/*
 * mremap with an old size of 0 duplicates a shared mapping, so no descriptor is needed. The copy
 * starts at the same file offset, so it has to be long enough to reach `offset`, and then its front
 * is unmapped. Under `ulimit -v` this is done in steps, each too small to make the program's own
 * allocations fail.
 */
void *connection_map(size_t offset, size_t size)
{
    size_t step =
        (connection_address_space_limit() / STEPS_IN_LIMIT + SMALLEST_STEP) & -(size_t)SESSION_PAGE;
    /* After mlockall, a view of a locked mapping would count against `ulimit -l`. */
    SYSTEM_CALL(munlock, session, sizeof *session);
    char *reached = (char *)session;
    for (; offset; offset -= step) {
        step = step < offset ? step : offset;
        size_t kept = step == offset ? size : SESSION_PAGE;
        char *view = machine_mapped(SYSTEM_CALL(mremap, reached, 0, step + kept, MREMAP_MAYMOVE));
        if (reached != (char *)session)
            SYSTEM_CALL(munmap, reached, SESSION_PAGE);
        if (!view)
            return NULL;
        SYSTEM_CALL(munmap, view, step);
        reached = view + step;
    }
    return reached;
}

/* A vfork child borrows its parent's rings, which will outlive it. */
uint32_t connection_ring_thread(void)
{
    if (rings_are_shared || SYSTEM_CALL(getpid) != local_pid)
        return 0;
    uint32_t tid = (uint32_t)machine_thread_id();
    if (tid == local_pid)
        return (uint32_t)(connection_owner() >> 32);
    return is_in_other_pid_namespace ? tid | TID_IS_LOCAL : tid;
}

uint32_t connection_local_pid(void)
{
    return local_pid;
}

void connection_count_lost_event(void)
{
    if (session && session_is_live(session))
        session->events.lost_without_ring++;
}

bool connection_awaits_execs(void)
{
    return session && session->catches_execs && session_is_live(session) &&
           !is_in_other_pid_namespace && can_work();
}

void connection_announce_exec(void)
{
    /* getppid gives 0 in the first process of a new PID namespace. */
    if (!connection_awaits_execs() || SYSTEM_CALL(getppid) == 0)
        return;
    uint32_t tid = (uint32_t)machine_thread_id();
    _Atomic uint32_t *slot = &session->announced_execs[tid % ANNOUNCED_EXECS];
    for (bool is_posted = false; connection_awaits_execs() && (!is_posted || *slot == tid);) {
        is_posted = is_posted || atomic_compare_exchange_strong(slot, &(uint32_t){0}, tid);
        SYSTEM_CALL(nanosleep, &(struct timespec){.tv_nsec = NAP_NS});
    }
}

void connection_report(enum session_trouble trouble)
{
    if (session && session_is_live(session))
        session->troubles |= trouble;
}
