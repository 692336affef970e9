#include "daemon/api/http/sender.h"

#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <time.h>

/* Bounds the loop's time in one call, since a socket's buffer can hold megabytes. */
#define MAX_SEND_BYTES MIB

enum {
    MAX_PIECES = 64
};

/* The unsent part of a reply. */
struct gather {
    struct iovec pieces[MAX_PIECES];
    size_t count;
    size_t skip_bytes;
    size_t room_bytes;
};

bool sender_invite_body(int fd)
{
    static const char line[] = "HTTP/1.1 100 Continue\r\n\r\n";
    ssize_t sent = send(fd, line, sizeof line - 1, MSG_NOSIGNAL);

    /* A client that is not invited sends its body anyway, after a wait. */
    return sent == sizeof line - 1 || (sent < 0 && errno == EAGAIN);
}

bool sender_probe(struct sender *sender, int fd)
{
    ssize_t sent = send(fd, "H", 1, MSG_NOSIGNAL);

    sender->sent_bytes = sent > 0;
    return sent > 0 || errno == EAGAIN;
}

static const char *reason_of(int http_status)
{
    static const struct {
        int status;
        const char *reason;
    } reasons[] = {
        { 200, "OK" },
        { 400, "Bad Request" },
        { 401, "Unauthorized" },
        { 403, "Forbidden" },
        { 404, "Not Found" },
        { 405, "Method Not Allowed" },
        { 408, "Request Timeout" },
        { 413, "Content Too Large" },
        { 415, "Unsupported Media Type" },
        { 417, "Expectation Failed" },
        { 431, "Request Header Fields Too Large" },
        { 500, "Internal Server Error" },
        { 501, "Not Implemented" },
        { 503, "Service Unavailable" },
        { 504, "Gateway Timeout" },
        { 505, "HTTP Version Not Supported" },
    };

    for (size_t i = 0; i < ARRAY_COUNT(reasons); i++)
        if (reasons[i].status == http_status)
            return reasons[i].reason;
    return "Error";
}

static const char *date_now(void)
{
    static char text[32];
    static time_t written;
    time_t now = time(NULL);
    struct tm parts;

    if (now != written && gmtime_r(&now, &parts) &&
        strftime(text, sizeof text, "%a, %d %b %Y %H:%M:%S GMT", &parts))
        written = now;
    return text;
}

struct header_line {
    char text[32 + sizeof(struct record_text)];
};

static struct header_line line_if_set(const char *name, struct record_text value)
{
    struct header_line line = { "" };

    if (*value.text)
        snprintf(line.text, sizeof line.text, "%s: %s\r\n", name, value.text);
    return line;
}

void sender_begin(struct sender *sender, const struct exchange *exchange, bool keeps_alive)
{
    const struct reply *reply = &exchange->reply;
    size_t tail_bytes = reply_tail_bytes(reply);
    size_t content_bytes = reply->body.length + tail_bytes;
    const char *type = reply->content_type ?: tail_bytes ? "application/octet-stream" : "application/json";
    const char *persistence = exchange->head->is_version_1_0 ? "Connection: keep-alive\r\n" : "";
    char json_length[64] = "";

    if (tail_bytes)
        snprintf(json_length, sizeof json_length, "Inference-Header-Content-Length: %zu\r\n",
                 reply->body.length);
    sender->head_bytes = (size_t)snprintf(
        sender->head, sizeof sender->head,
        "HTTP/1.1 %d %s\r\nDate: %s\r\nContent-Type: %s\r\nContent-Length: %zu\r\n%s%s%s%s%s\r\n",
        reply->status, reason_of(reply->status), date_now(), type, content_bytes, json_length,
        reply->headers ?: "", line_if_set("X-Request-Id", record_id_header(&exchange->record)).text,
        line_if_set("Server-Timing", record_timing_header(&exchange->record)).text,
        keeps_alive ? persistence : "Connection: close\r\n");
    sender->total_bytes = sender->head_bytes + (exchange->head->method == HTTP_HEAD ? 0 : content_bytes);
}

static void gather_add(struct gather *gather, const char *data, size_t bytes)
{
    size_t skipped = MIN(gather->skip_bytes, bytes);
    size_t taken = MIN(bytes - skipped, gather->room_bytes);

    gather->skip_bytes -= skipped;
    if (taken == 0 || gather->count == MAX_PIECES)
        return;
    gather->pieces[gather->count++] = (struct iovec){ (char *)data + skipped, taken };
    gather->room_bytes -= taken;
}

enum sender_state sender_send(struct sender *sender, const struct reply *reply, int fd)
{
    struct gather gather = { .skip_bytes = sender->sent_bytes,
                             .room_bytes = MIN(sender->total_bytes - sender->sent_bytes, MAX_SEND_BYTES) };

    gather_add(&gather, sender->head, sender->head_bytes);
    gather_add(&gather, reply->body.data, reply->body.length);
    for (size_t i = 0; i < reply->tail_count; i++)
        if (reply->tail[i].buffer)
            gather_add(&gather, view_data(&reply->tail[i]), view_bytes(&reply->tail[i]));

    ssize_t sent =
        sendmsg(fd, &(struct msghdr){ .msg_iov = gather.pieces, .msg_iovlen = gather.count }, MSG_NOSIGNAL);

    if (sent < 0)
        return errno == EAGAIN || errno == EINTR ? SENDER_BLOCKED : SENDER_BROKEN;
    sender->sent_bytes += (size_t)sent;
    return sender->sent_bytes == sender->total_bytes ? SENDER_DONE : SENDER_BLOCKED;
}
