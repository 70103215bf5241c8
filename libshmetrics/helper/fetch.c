/* One request of HTTP/1.0, which the helper answers with a length and no chunks. */

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "helper.h"

static void write_request(struct buffer *b, const shmetrics_page_request *request)
{
	static const char *const accept[] = {
		[SHMETRICS_TEXT] = "text/plain;version=0.0.4",
		[SHMETRICS_OPENMETRICS] = "application/openmetrics-text;version=1.0.0",
		[SHMETRICS_PROTOBUF] = "application/vnd.google.protobuf;proto=io.prometheus.client.MetricFamily;encoding=delimited",
	};
	buffer_append_text(b, text_of("GET /metrics"));
	for (size_t i = 0; i < request->name_count; i++) {
		buffer_append_text(b, text_of(i == 0 ? "?name%5B%5D=" : "&name%5B%5D="));
		for (size_t at = 0; at < request->names[i].len; at++) {
			char escaped[4];
			(void)snprintf(escaped, sizeof escaped, "%%%02X", (unsigned char)request->names[i].data[at]);
			buffer_append_text(b, text_of(escaped));
		}
	}
	buffer_append_text(b, text_of(" HTTP/1.0\r\nAccept: "));
	buffer_append_text(b, text_of(accept[request->format]));
	buffer_append_text(b, text_of(request->gzip ? "\r\nAccept-Encoding: gzip\r\n\r\n" : "\r\n\r\n"));
}

struct connection {
	int fd;
	const struct helper_socket *socket;
	struct waiter waiter;
};

/* After a call that failed, waits until it is worth making again. */
static bool wait_to_retry(const struct connection *c, short event)
{
	enum { PAUSE = 200 * MILLISECOND };
	if (errno != EAGAIN && errno != EINTR)
		return false;
	int64_t since = steady_micros();
	for (int64_t now = since; now < c->waiter.deadline; now = steady_micros()) {
		if (now - since >= SILENCE && !c->waiter.waits_on(c->waiter.context, c->socket))
			return false;
		int64_t pause = MIN(c->waiter.deadline - now, PAUSE);
		if (poll(&(struct pollfd){c->fd, event, 0}, 1, (int)(pause / MILLISECOND) + 1) > 0)
			return true;
	}
	return false;
}

static bool exchange(const struct connection *c, text request, struct buffer *answer)
{
	while (request.len > 0) {
		ssize_t sent = send(c->fd, request.data, request.len, MSG_NOSIGNAL);
		if (sent >= 0)
			request = text_after(request, (size_t)sent);
		else if (!wait_to_retry(c, POLLOUT))
			return false;
	}
	for (;;) {
		char part[32 << 10];
		ssize_t len = recv(c->fd, part, sizeof part, 0);
		if (len == 0)
			return true;
		if (len > 0 ? !buffer_append(answer, part, (size_t)len) : !wait_to_retry(c, POLLIN))
			return false;
	}
}

/* Leaves only the body in answer, followed by NUL. */
static error_code take_body(struct buffer *answer, shmetrics_error *error)
{
	text all = buffer_text(answer);
	const char *head_end = memmem(all.data, all.len, "\r\n\r\n", 4);
	if (!head_end)
		return ERR_GONE;
	text head = {all.data, (size_t)(head_end - all.data)};
	text body = text_after(all, head.len + 4);
	if (!has_prefix(head, text_of("HTTP/1.0 200")) && !has_prefix(head, text_of("HTTP/1.1 200")))
		return fail(error, "the helper has no page: %s", quote(body).text);
	/* A helper that died while it wrote has sent less than it announced. */
	char length[48];
	(void)snprintf(length, sizeof length, "\r\nContent-Length: %zu\r\n", body.len);
	if (!memmem(head.data, head.len + 2, length, strlen(length)))
		return ERR_GONE;
	memmove(answer->data, body.data, body.len);
	answer->data[body.len] = 0;
	answer->len = body.len;
	return ERR_NONE;
}

error_code fetch_page(const struct helper_socket *socket, const shmetrics_page_request *request, struct waiter waiter, text *page, shmetrics_error *error)
{
	int fd = connect_to(socket);
	if (fd < 0)
		return errno == ENOENT || errno == ECONNREFUSED || errno == EAGAIN ? ERR_GONE : fail_errno(error, "connect to %s", socket->path);
	struct buffer question = {0};
	struct buffer answer = {0};
	write_request(&question, request);
	bool answered = !question.failed && exchange(&(struct connection){fd, socket, waiter}, buffer_text(&question), &answer);
	close(fd);
	error_code err = answered ? take_body(&answer, error) : ERR_GONE;
	if (question.failed || answer.failed)
		err = fail(error, "%s", error_text(ERR_NO_MEMORY));
	buffer_free(&question);
	if (err)
		buffer_free(&answer);
	*page = (text){answer.data, answer.len};
	return err;
}
