/*
 * http_race NONCE_COUNT TOKEN...
 *
 * Threads of two processes all present each token for GET / at once. Prints, for each token, how
 * many times it was accepted. A socket between them would spread the attempts too far apart.
 */
#include <dwell_http.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>

enum {
    PROCESSES = 2,
    THREADS = 3,
    MAX_TOKENS = 4096
};

static struct tally {
    atomic_int arrived;
    atomic_int accepted;
} * tallies;
static dwell_http *http;
static char **tokens;

static void *present_tokens(void *unused)
{
    for (int i = 0; tokens[i]; i++) {
        dwell_http_incoming incoming = {sizeof incoming, "race", "GET", "/", tokens[i], NULL};
        tallies[i].arrived++;
        while (tallies[i].arrived < PROCESSES * THREADS)
            sched_yield();
        dwell_http_exchange exchange = dwell_http_begin(http, &incoming);
        tallies[i].accepted += exchange.request != NULL;
        dwell_http_end(exchange);
    }
    return unused;
}

int main(int argc, char **argv)
{
    if (argc < 2 || argc > MAX_TOKENS)
        return 2;
    tokens = argv + 2;
    tallies = mmap(NULL, MAX_TOKENS * sizeof *tallies, PROT_READ | PROT_WRITE,
                   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    dwell_http_options options = {
        .size = sizeof options,
        .secret = getenv("DWELL_SECRET"),
        .nonce_count = strtoul(argv[1], NULL, 10),
    };
    http = dwell_http_create(&options);

    pid_t child = fork();
    if (child < 0)
        return 1;
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, present_tokens, NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    if (child == 0)
        return 0;
    waitpid(child, NULL, 0);

    for (int i = 0; tokens[i]; i++)
        printf("%d\n", tallies[i].accepted);
    dwell_http_destroy(http);
    return 0;
}
