/*
 * Preloaded into a server that has no option for its address. It then listens on a free port of
 * loopback, and prints the port.
 */
#include <errno.h>
#include <netinet/in.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

int bind(int socket, __CONST_SOCKADDR_ARG wanted, socklen_t wanted_size)
{
    if (wanted_size != sizeof(struct sockaddr_in) || wanted.__sockaddr__->sa_family != AF_INET) {
        errno = EAFNOSUPPORT;
        return -1;
    }
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    if (syscall(SYS_bind, socket, &address, size) != 0 || getsockname(socket, &address, &size) != 0)
        return -1;
    dprintf(STDOUT_FILENO, "port %d\n", ntohs(address.sin_port));
    return 0;
}
