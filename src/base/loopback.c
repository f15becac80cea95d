#include "base/loopback.h"

#include <netdb.h>
#include <netinet/in.h>
#include <pthread.h>

#include "base/text.h"

/* In host byte order. False for an IPv6 address that is not a mapped IPv4 one. */
static bool get_ipv4(const struct sockaddr *address, uint32_t *ipv4)
{
    if (address->sa_family == AF_INET) {
        *ipv4 = ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr);
        return true;
    }
    const struct in6_addr *ipv6 = &((const struct sockaddr_in6 *)address)->sin6_addr;
    *ipv4 = ntohl(ipv6->s6_addr32[3]);
    return IN6_IS_ADDR_V4MAPPED(ipv6);
}

bool address_is_loopback(const struct sockaddr *address)
{
    uint32_t ipv4;
    return get_ipv4(address, &ipv4)
               ? ipv4 >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET
               : IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
}

/* Linux connects 0.0.0.0 and :: to loopback. */
static bool leads_to_loopback(const struct sockaddr *address)
{
    uint32_t ipv4;
    return address_is_loopback(address) ||
           (get_ipv4(address, &ipv4)
                ? ipv4 == INADDR_ANY
                : IN6_IS_ADDR_UNSPECIFIED(&((const struct sockaddr_in6 *)address)->sin6_addr));
}

static bool has_name(const struct hostent *entry, const char *name)
{
    for (char *const *alias = entry->h_aliases; *alias; alias++)
        if (strcasecmp(*alias, name) == 0)
            return true;
    return strcasecmp(entry->h_name, name) == 0;
}

/* Such as ip6-localhost, or the machine's own name on Debian. glibc lists ::1 as 127.0.0.1. */
static bool is_loopback_in_hosts_file(const char *name)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* gethostent has one position */
    bool is_loopback = false;
    pthread_mutex_lock(&lock);
    sethostent(false);
    for (const struct hostent *entry; !is_loopback && (entry = gethostent());)
        is_loopback = entry->h_addrtype == AF_INET && **entry->h_addr_list == IN_LOOPBACKNET &&
                      has_name(entry, name);
    endhostent();
    pthread_mutex_unlock(&lock);
    return is_loopback;
}

bool host_is_loopback(const char *host)
{
    AUTO_FREE char *name = copy_prefix(host, strlen(host) - text_ends_with(text_of(host), "."));
    struct addrinfo *found;
    /* This takes every spelling of an address, such as 127.1 and 0x7f000001. */
    if (getaddrinfo(name, NULL, &(struct addrinfo){.ai_flags = AI_NUMERICHOST}, &found) == 0) {
        bool is_loopback = leads_to_loopback(found->ai_addr);
        freeaddrinfo(found);
        return is_loopback;
    }
    /* RFC 6761 reserves localhost and all the names below it. */
    const char *last_dot = strrchr(name, '.');
    return strcasecmp(last_dot ? last_dot + 1 : name, "localhost") == 0 ||
           is_loopback_in_hosts_file(name);
}
