#include "cli/web.h"

#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/escape.h"
#include "cli/messages.h"

#define FIELD(name) offsetof(struct web_request, name)

const struct option web_options[] = {
    {.name = "http",
     .value_name = "ADDRESS",
     .set = set_text,
     .offset = FIELD(address),
     .help = "serve the page at PORT on loopback, or at HOST:PORT with a secret"},
    {.name = "listen", .value_name = "ADDRESS", .set = set_text, .offset = FIELD(address)},
    {.name = "web",
     .set = set_flag,
     .offset = FIELD(opens_graph),
     .help = "open it at the call graph"},
    {.name = "weblist",
     .value_name = "REGEX",
     .set = set_text,
     .offset = FIELD(listed),
     .help = "open it at the source of those functions"},
    {.name = "no_browser",
     .set = set_flag,
     .offset = FIELD(no_browser),
     .help = "only print its URL"},
    {.name = "no-browser", .set = set_flag, .offset = FIELD(no_browser)},
    {.name = "repair-clock",
     .set = set_flag,
     .offset = FIELD(repairs_clock),
     .help = "move timestamps that contradict the order, without asking"},
    {0},
};

/* With no display, xdg-open would take the terminal for a browser that runs no scripts. */
static void open_browser(const char *url)
{
    const char *chosen = getenv("BROWSER");
    bool is_chosen = chosen && *chosen;
    if (!is_chosen && !getenv("DISPLAY") && !getenv("WAYLAND_DISPLAY"))
        return;
    const char *command[] = {is_chosen ? chosen : "xdg-open", url, NULL};
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    /* In a session of its own, which Ctrl-C does not reach. */
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSID);
    pid_t child;
    int failure =
        posix_spawnp(&child, *command, NULL, &attributes, (char *const *)command, environ);
    posix_spawnattr_destroy(&attributes);
    if (failure)
        say("warning: cannot run %s: %s", *command, strerror(failure));
}

/*
 * The user may be behind a forwarder that runs as root, such as `kubectl port-forward`, or may have
 * started dwell through su. Others must not be able to make it write the secret to a log that they
 * can read, so for them it speaks only to a terminal.
 */
static void offer_secret(uid_t user, const char *secret_url)
{
    static atomic_bool was_offered;
    if ((user == 0 || isatty(STDERR_FILENO)) && !atomic_exchange(&was_offered, true))
        say("refused a connection of uid %u; if that was you, open %s/", user, secret_url);
}

static sigset_t ending_signals(void)
{
    sigset_t endings;
    sigemptyset(&endings);
    sigaddset(&endings, SIGINT);
    sigaddset(&endings, SIGTERM);
    return endings;
}

/* It leaves the signals that end dwell blocked, as the server's threads must have them. */
static struct error *start_page(const struct web_request *request, const struct load_options *load,
                                const struct report_settings *settings, const char *ending,
                                struct site **site)
{
    const struct site_options options = {
        .address = request->address ?: "0",
        .load = load,
        .settings = settings,
        .repairs_clock = request->repairs_clock,
        .on_refusal = offer_secret,
    };
    struct warnings warnings = {0};
    struct error *error = site_create(&options, &warnings, site);
    say_warnings(&warnings);
    TRY(error);
    sigset_t endings = ending_signals();
    pthread_sigmask(SIG_BLOCK, &endings, NULL);

    AUTO_BUFFER struct buffer page = {0};
    buffer_add_string(&page, request->listed        ? "/?view=source&list="
                             : request->opens_graph ? "/?view=graph"
                                                    : "/");
    escape_url(&page, text_of(request->listed ?: ""));
    struct http_server *server = site_server(*site);
    AUTO_FREE char *browser_url = http_server_browser_url(server, buffer_string(&page));
    TRY(http_server_start(server));
    if (http_server_needs_secret(server))
        say("warning: whoever has this URL can read the profile and its source files, and it is "
            "not encrypted");
    say("serving at %s%s (%s)", http_server_url(server), buffer_string(&page), ending);
    if (browser_url && !request->no_browser)
        open_browser(browser_url);
    return NULL;
}

struct error *open_page(const struct web_request *request, const struct load_options *load,
                        const struct report_settings *settings, struct site **site)
{
    struct error *error = start_page(request, load, settings, "until you quit", site);
    sigset_t endings = ending_signals();
    pthread_sigmask(SIG_UNBLOCK, &endings, NULL);
    if (error)
        site_destroy(TAKE(*site));
    return error;
}

static void destroy_site(struct site **site)
{
    site_destroy(*site);
}

struct error *serve_page(const struct web_request *request, const struct load_options *load,
                         const struct report_settings *settings)
{
    CLEANUP(destroy_site) struct site *site = NULL;
    TRY(start_page(request, load, settings, "Ctrl-C stops it", &site));
    sigset_t endings = ending_signals();
    int number;
    sigwait(&endings, &number);
    /* A second one ends it at once, should an answer take long. */
    pthread_sigmask(SIG_UNBLOCK, &endings, NULL);
    return NULL;
}
