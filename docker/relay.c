/* Joins standard input and output to a port on the container's loopback interface. See runtime/tunnel.py. */
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

static int copy(int from, int to) {
    static char buffer[1 << 16];
    ssize_t size = read(from, buffer, sizeof buffer);
    for (ssize_t sent = 0, step; sent < size; sent += step)
        if ((step = write(to, buffer + sent, size - sent)) < 0) return 0;
    return size > 0;
}

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    struct sockaddr_in address = {AF_INET, htons(atoi(argv[1])), {htonl(INADDR_LOOPBACK)}};
    int server = socket(AF_INET, SOCK_STREAM, 0), on = 1;
    setsockopt(server, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    if (connect(server, (struct sockaddr *)&address, sizeof address)) return 1;
    struct pollfd ends[] = {{STDIN_FILENO, POLLIN}, {server, POLLIN}};
    while (poll(ends, 2, -1) > 0) {
        if (ends[0].revents && !copy(STDIN_FILENO, server)) break;
        if (ends[1].revents && !copy(server, STDOUT_FILENO)) break;
    }
    return 0;
}
