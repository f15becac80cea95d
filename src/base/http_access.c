/*
 * There are three ways in.
 *
 * - On loopback, a connection whose other end belongs to the user who started the server. That
 *   covers `ssh -L`, as sshd connects with the rights of the user who logged in.
 * - A path that begins with the secret. It is the only way on other addresses, and where the kernel
 *   cannot tell who connects. It is in the path because relative links then carry it along, and not
 *   in a cookie because browsers send cookies to every port of a host, other users' included.
 * - The ticket, which is exchanged for the secret once, and only over the user's own connection.
 *   A browser is started with the ticket, as all users can read a command line.
 */
#include "base/http_access.h"

#include <sodium.h>

#include "base/scan.h"
#include "base/socket_owner.h"

static void draw_token(char path[ACCESS_PATH_SIZE])
{
    unsigned char bytes[ACCESS_TOKEN_BYTES];
    randombytes_buf(bytes, sizeof bytes);
    *path = '/';
    sodium_bin2hex(path + 1, ACCESS_PATH_SIZE - 1, bytes, sizeof bytes);
}

/* The browser of whoever ran `sudo dwell` is their own. In a container the number is another's. */
static uid_t find_sudo_user(void)
{
    struct text number = text_of(getenv("SUDO_UID") ?: "");
    int64_t uid;
    return scan_integer(&number, &uid) && scan_end(&number) && uid >= 0 && uid < UNKNOWN_USER &&
                   all_users_are_mapped()
               ? (uid_t)uid
               : UNKNOWN_USER;
}

struct error *http_access_init(struct http_access *access, int listener, bool is_loopback)
{
    if (sodium_init() < 0)
        return error_new("libsodium cannot start");
    uid_t owner;
    bool knows_users = socket_listener_owner(listener, &owner);
    *access = (struct http_access){
        .owner = knows_users ? owner : UNKNOWN_USER,
        .sudo_user = find_sudo_user(),
        .needs_secret = !is_loopback || !knows_users,
    };
    draw_token(access->secret);
    draw_token(access->ticket);
    return NULL;
}

/* The rest of a path that begins with the token, or NULL. It compares in constant time. */
static const char *after_token(const char *path, const char token[ACCESS_PATH_SIZE])
{
    size_t length = ACCESS_PATH_SIZE - 1;
    if (strnlen(path, length) < length || sodium_memcmp(path, token, length) != 0)
        return NULL;
    return !path[length] || path[length] == '/' ? path + length : NULL;
}

struct admission http_access_admit(struct http_access *access, int connection, const char *path)
{
    const char *rest = after_token(path, access->secret);
    if (rest)
        return (struct admission){.verdict = ACCESS_ADMITTED, .path = rest};
    uid_t user;
    if (!socket_peer_owner(connection, &user))
        return (struct admission){.verdict = ACCESS_REFUSED, .user = UNKNOWN_USER};
    if (user == access->owner || user == access->sudo_user) {
        if (!access->needs_secret)
            return (struct admission){.verdict = ACCESS_ADMITTED, .path = path};
        if ((rest = after_token(path, access->ticket)) &&
            !atomic_exchange(&access->is_ticket_used, true))
            return (struct admission){.verdict = ACCESS_REDEEMED, .path = rest};
    }
    return (struct admission){.verdict = ACCESS_REFUSED, .user = user};
}
