/* Threads whose waits are known. Each says at its end how long it lived, and what the kernel
 * counted. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"
#include "modes.h"

enum {
    MAX_THREADS = 10000,
    WAIT_MS = 600
};

static long amount;

static struct thread {
    pthread_t id;
    const char *name;
    void (*work)(void);
    long born_ns;
} threads[MAX_THREADS];
static int thread_count;

static long now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void *live(void *argument)
{
    const struct thread *thread = argument;
    prctl(PR_SET_NAME, thread->name);
    thread->work();
    char counts[128] = "";
    int file = open("/proc/thread-self/schedstat", O_RDONLY);
    CHECK(read(file, counts, sizeof counts - 1) > 0 && close(file) == 0);
    dprintf(STDOUT_FILENO, "thread %s %d %ld %s", thread->name, gettid(),
            now_ns() - thread->born_ns, counts);
    return NULL;
}

static void start(const char *name, void (*work)(void))
{
    struct thread *thread = &threads[thread_count++];
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 256 << 10);
    *thread = (struct thread){.name = name, .work = work, .born_ns = now_ns()};
    CHECK(pthread_create(&thread->id, &attributes, live, thread) == 0);
}
#define START(work) start(#work, work)

KEPT static void join_all(void)
{
    for (int i = 0; i < thread_count; i++)
        pthread_join(threads[i].id, NULL);
    thread_count = 0;
}

static void say_ready(void)
{
    dprintf(STDOUT_FILENO, "ready\n");
}

pthread_mutex_t orders_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_mutex_t stock_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_mutex_t robust_lock, priority_lock;
pthread_rwlock_t index_lock = PTHREAD_RWLOCK_INITIALIZER;
pthread_cond_t work_arrived = PTHREAD_COND_INITIALIZER;
struct {
    long padding[3];
    pthread_mutex_t lock;
} cache = {.lock = PTHREAD_MUTEX_INITIALIZER};
static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t permits;
static int is_over;
static int pipe_ends[2], polled_ends[2], tcp_client, unix_client, listener;

#define TAKES(name, lock, take, release) \
    KEPT static void name(void) \
    { \
        CHECK(take(lock) == 0); \
        release(lock); \
        NO_TAIL_CALL(); \
    }
TAKES(reserve, &orders_lock, pthread_mutex_lock, pthread_mutex_unlock)
TAKES(look_up, &cache.lock, pthread_mutex_lock, pthread_mutex_unlock)
TAKES(take_robust, &robust_lock, pthread_mutex_lock, pthread_mutex_unlock)
TAKES(take_priority, &priority_lock, pthread_mutex_lock, pthread_mutex_unlock)
TAKES(read_index, &index_lock, pthread_rwlock_rdlock, pthread_rwlock_unlock)
TAKES(write_index, &index_lock, pthread_rwlock_wrlock, pthread_rwlock_unlock)

#define DOES(name, ...) \
    KEPT static void name(void) \
    { \
        __VA_ARGS__; \
        NO_TAIL_CALL(); \
    }
DOES(nap, usleep(WAIT_MS * 1000))
DOES(read_pipe, CHECK(read(pipe_ends[0], &(char){0}, 1) == 1))
DOES(read_tcp, CHECK(recv(tcp_client, &(char){0}, 1, 0) == 1))
DOES(read_unix, CHECK(read(unix_client, &(char){0}, 1) == 1))
DOES(await_client, CHECK(accept(listener, NULL, NULL) >= 0))
DOES(poll_pipe, poll(&(struct pollfd){.fd = polled_ends[0], .events = POLLIN}, 1, -1))
DOES(lock_file, CHECK(flock(open("lock", O_RDONLY), LOCK_EX) == 0))
DOES(take_permit, sem_wait(&permits))
DOES(compact, BURN(WAIT_MS / 3))
DOES(rest, usleep(WAIT_MS * 1000 * 2 / 3))

KEPT static void await_work(void)
{
    pthread_mutex_lock(&queue_lock);
    while (!is_over)
        pthread_cond_wait(&work_arrived, &queue_lock);
    pthread_mutex_unlock(&queue_lock);
    NO_TAIL_CALL();
}

static void end_work(void)
{
    pthread_mutex_lock(&queue_lock);
    is_over = 1;
    pthread_cond_broadcast(&work_arrived);
    pthread_mutex_unlock(&queue_lock);
}

/* Its frame is known only by its frame pointer, which no function below it saves. */
KEPT static void read_into_array(size_t size)
{
    char bytes[size];
    CHECK(read(pipe_ends[0], used(bytes), 1) == 1);
    NO_TAIL_CALL();
}
DOES(with_array, read_into_array(1000))

KEPT static void run_child(void)
{
    pid_t child = fork();
    if (!child)
        _exit(usleep(WAIT_MS * 1000));
    waitpid(child, NULL, 0);
    NO_TAIL_CALL();
}

static int connect_to(int server)
{
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof address;
    CHECK(getsockname(server, (struct sockaddr *)&address, &size) == 0);
    int client = socket(address.ss_family, SOCK_STREAM, 0);
    CHECK(connect(client, (struct sockaddr *)&address, size) == 0);
    return client;
}

static int listen_on(const void *address, socklen_t size)
{
    int server = socket(((const struct sockaddr *)address)->sa_family, SOCK_STREAM, 0);
    CHECK(bind(server, address, size) == 0 && listen(server, 4) == 0);
    return server;
}

/* Sets `listener`, and returns its port. */
static int listen_on_loopback(void)
{
    struct sockaddr_in loopback = {.sin_family = AF_INET,
                                   .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    listener = listen_on(&loopback, sizeof loopback);
    CHECK(getsockname(listener, (struct sockaddr *)&loopback, &(socklen_t){sizeof loopback}) == 0);
    return ntohs(loopback.sin_port);
}

static void init_lock(pthread_mutex_t *lock, int (*set)(pthread_mutexattr_t *, int), int value)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    CHECK(set(&attributes, value) == 0 && pthread_mutex_init(lock, &attributes) == 0);
}

static void (*hold_for)(void);

KEPT static void janitor(void)
{
    pthread_mutex_t *locks[] = {&orders_lock, &cache.lock, &robust_lock, &priority_lock};
    for (size_t i = 0; i < sizeof locks / sizeof *locks; i++)
        pthread_mutex_lock(locks[i]);
    pthread_rwlock_wrlock(&index_lock);
    sem_post(&permits);
    hold_for();
    pthread_rwlock_unlock(&index_lock);
    for (size_t i = 0; i < sizeof locks / sizeof *locks; i++)
        pthread_mutex_unlock(locks[i]);
}

static void compact_and_rest(void)
{
    compact();
    rest();
    NO_TAIL_CALL();
}

/* Each waits until the janitor is done. It makes files in the current folder. */
static void run_every_kind(void)
{
    dprintf(STDOUT_FILENO, "port %d\n", listen_on_loopback());
    tcp_client = connect_to(listener);
    int tcp_server = accept(listener, NULL, NULL);
    unlink("socket");
    int unix_listener =
        listen_on(&(struct sockaddr_un){AF_UNIX, "socket"}, sizeof(struct sockaddr_un));
    unix_client = connect_to(unix_listener);
    int unix_server = accept(unix_listener, NULL, NULL);
    int locked = open("lock", O_RDONLY | O_CREAT, 0600);
    CHECK(flock(locked, LOCK_EX) == 0 && pipe(pipe_ends) == 0 && pipe(polled_ends) == 0);
    init_lock(&robust_lock, pthread_mutexattr_setrobust, PTHREAD_MUTEX_ROBUST);
    init_lock(&priority_lock, pthread_mutexattr_setprotocol, PTHREAD_PRIO_INHERIT);

    START(janitor);
    sem_wait(&permits);
    START(reserve), START(look_up), START(take_robust), START(take_priority), START(read_index);
    START(write_index), START(nap), START(read_pipe), START(read_tcp), START(read_unix);
    START(await_client), START(poll_pipe), START(lock_file), START(take_permit), START(await_work);
    START(with_array), START(run_child);
    say_ready();
    pthread_join(threads[0].id, NULL);
    threads[0] = (struct thread){.id = threads[--thread_count].id};

    CHECK(write(pipe_ends[1], "ab", 2) == 2 && write(polled_ends[1], "a", 1) == 1);
    CHECK(write(tcp_server, "a", 1) == 1 && write(unix_server, "a", 1) == 1);
    connect_to(listener);
    flock(locked, LOCK_UN);
    sem_post(&permits);
    end_work();
    join_all();
}

static void kinds(void)
{
    hold_for = compact_and_rest;
    run_every_kind();
}

DOES(await_input, CHECK(read(STDIN_FILENO, &(char){0}, 1) >= 0))

static void kinds_until_input(void)
{
    hold_for = await_input;
    run_every_kind();
}

DOES(read_new_connection, CHECK(read(connect_to(listener), &(char){0}, 1) >= 0))

/* Threads keep beginning to wait, each on a socket of its own. */
static void new_connections(void)
{
    listen_on_loopback();
    for (long i = 0; i < amount; i++) {
        START(read_new_connection);
        CHECK(accept(listener, NULL, NULL) >= 0);
        usleep(5000);
    }
    say_ready();
    await_input();
}

static long slept_ns[2];

DOES(long_nap, usleep(300))
DOES(short_nap, usleep(100))

static void napper(void)
{
    prctl(PR_SET_TIMERSLACK, 1);
    for (long until = now_ns() + amount * 1000000, start; (start = now_ns()) < until;) {
        long_nap();
        long middle = now_ns();
        short_nap();
        slept_ns[0] += middle - start;
        slept_ns[1] += now_ns() - middle;
    }
    dprintf(STDOUT_FILENO, "slept %ld %ld\n", slept_ns[0], slept_ns[1]);
}

static void short_waits(void)
{
    START(napper);
    join_all();
}

DOES(blink, usleep(20))
DOES(doze, usleep(2000))

/* Most of its waits are over before a recorder on the same processor can read them. */
static void blinker(void)
{
    long dozed_ns = 0;
    prctl(PR_SET_TIMERSLACK, 1);
    for (long until = now_ns() + amount * 1000000; now_ns() < until;) {
        for (int i = 0; i < 200; i++)
            blink();
        long start = now_ns();
        doze();
        dozed_ns += now_ns() - start;
    }
    dprintf(STDOUT_FILENO, "dozed %ld\n", dozed_ns);
}

static void blinks(void)
{
    START(blinker);
    join_all();
}

DOES(rival, BURN(200))

static void crowded(void)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
    START(rival), START(rival), START(rival);
    join_all();
}

static pthread_barrier_t both_hold;

#define CROSSES(name, first, second) \
    DOES(name, pthread_mutex_lock(first), pthread_barrier_wait(&both_hold), \
         pthread_mutex_lock(second))
CROSSES(sell, &orders_lock, &stock_lock)
CROSSES(restock, &stock_lock, &orders_lock)

/* It ends after `amount` milliseconds, with three threads stuck. Only two are in the cycle. */
static void deadlock(void)
{
    pthread_barrier_init(&both_hold, NULL, 3);
    START(sell), START(restock);
    pthread_barrier_wait(&both_hold);
    START(reserve);
    say_ready();
    usleep((useconds_t)amount * 1000);
}

#define TRIES(name, first, second) \
    DOES(name, pthread_mutex_lock(first), pthread_barrier_wait(&both_hold), \
         pthread_mutex_timedlock(second, &(struct timespec){.tv_sec = time(NULL) + 60}))
TRIES(try_to_sell, &orders_lock, &stock_lock)

static void cycle_with_timeout(void)
{
    pthread_barrier_init(&both_hold, NULL, 2);
    START(try_to_sell), START(restock);
    usleep(WAIT_MS * 1000);
}

DOES(call_backend, take_permit())
DOES(handle, call_backend())
DOES(hung_worker, handle())
DOES(hold_orders, pthread_mutex_lock(&orders_lock), sem_post(&permits), nap(),
     pthread_mutex_unlock(&orders_lock))

static void pool(void)
{
    START(hold_orders);
    sem_wait(&permits);
    START(reserve);
    for (int i = 0; i < 16; i++)
        start("worker", await_work);
    start("worker", hung_worker);
    pthread_join(threads[0].id, NULL);
    threads[0] = (struct thread){.id = threads[--thread_count].id};
    sem_post(&permits);
    end_work();
    join_all();
}

/* A thread that gets the lock at once when the first lets go, while the waiter is kept asleep. */
static void handover(void)
{
    START(hold_orders);
    sem_wait(&permits);
    START(reserve);
    usleep(WAIT_MS * 1000 / 2);
    orders_lock.__data.__owner = gettid();
    join_all();
}

static void bounce(int from, int to)
{
    long rounds = 0;
    for (long until = now_ns() + amount * 1000000; rounds % 256 || now_ns() < until; rounds++)
        if (write(to, "a", 1) != 1 || read(from, &(char){0}, 1) != 1)
            break;
    close(to);
    dprintf(STDOUT_FILENO, "rounds %ld\n", rounds);
}
DOES(ping, bounce(pipe_ends[0], polled_ends[1]))

KEPT static void pong(void)
{
    while (read(polled_ends[0], &(char){0}, 1) == 1 && write(pipe_ends[1], "a", 1) == 1)
        continue;
}

static void switching(void)
{
    CHECK(pipe(pipe_ends) == 0 && pipe(polled_ends) == 0);
    START(ping), START(pong);
    join_all();
}

/* Threads and a process are born after dwell has backed off, and calm follows. */
static void storm_and_calm(void)
{
    CHECK(pipe(pipe_ends) == 0 && pipe(polled_ends) == 0);
    START(ping), START(pong), START(await_work);
    usleep((useconds_t)amount * 1000 / 2);
    START(nap), START(run_child);
    usleep(2500000);
    end_work();
    join_all();
}

static void idle_threads(void)
{
    for (long i = 0; i < amount; i++)
        start("idle", await_work);
    say_ready();
    await_input();
}

KEPT static void touch(const volatile char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i += 4096)
        (void)bytes[i * 7919 % size];
}

/* Reads a file through a mapping, with none of it in memory. */
static void page_faults(void)
{
    enum {
        SIZE = 16 << 20
    };
    int file = open("pages", O_RDWR | O_CREAT, 0600);
    char *ones = memset(malloc(SIZE), 1, SIZE);
    CHECK(write(file, ones, SIZE) == SIZE && fsync(file) == 0);
    for (long until = now_ns() + WAIT_MS * 1000000L; now_ns() < until;) {
        posix_fadvise(file, 0, SIZE, POSIX_FADV_DONTNEED);
        char *bytes = mmap(NULL, SIZE, PROT_READ, MAP_SHARED, file, 0);
        madvise(bytes, SIZE, MADV_RANDOM);
        touch(bytes, SIZE);
        munmap(bytes, SIZE);
    }
    free(ones);
}

static void undumpable(void)
{
    prctl(PR_SET_DUMPABLE, 0);
    START(nap);
    join_all();
}

DOES(spin, for (;;) NO_TAIL_CALL())

static void spinning(void)
{
    START(spin);
    say_ready();
    await_input();
}

int main(int count, char **arguments)
{
    amount = count > 2 ? strtol(arguments[2], NULL, 0) : 0;
    RUN_MODE(count, arguments, MODE(kinds), MODE(kinds_until_input), MODE(short_waits),
             MODE(crowded), MODE(deadlock), MODE(cycle_with_timeout), MODE(pool), MODE(handover),
             MODE(switching), MODE(storm_and_calm), MODE(idle_threads), MODE(page_faults),
             MODE(undumpable), MODE(spinning), MODE(blinks), MODE(new_connections));
}
