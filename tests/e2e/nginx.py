"""Starts an nginx on a free port of loopback."""

import socket

from support import tool

CONFIGURATION = """
daemon off;
worker_processes {workers};
pid nginx.pid;
error_log stderr;
events {{}}
http {{
    access_log off;
    log_not_found off;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
    server {{ listen 127.0.0.1:{port}; {server} }}
}}
"""


def start_nginx(spawn, folder, server, workers=1, under=()):
    """`server` is that block's directives. Gives the process and the port."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        configuration = CONFIGURATION.format(port=port, server=server, workers=workers)
        (folder / "nginx.conf").write_text(configuration)
        # nginx takes over the sockets that NGINX lists, so nobody else can take the port.
        listener.setblocking(False)
        process = spawn(
            *(*under, tool("/usr/sbin/nginx"), "-e", "stderr", "-p", folder, "-c", "nginx.conf"),
            env={"NGINX": f"{listener.fileno()};"},
            pass_fds=[listener.fileno()],
            stderr=None,
        )
    return process, port
