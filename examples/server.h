/* Joins libmicrohttpd, libdwell-http and the routes. */
#ifndef SERVER_H
#define SERVER_H

#include <dwell_http.h>
#include <microhttpd.h>

/* Listens on 127.0.0.1 until MHD_stop_daemon. `profiles` may be NULL. Returns NULL on failure. */
struct MHD_Daemon *server_start(uint16_t port, dwell_http *profiles);

#endif
