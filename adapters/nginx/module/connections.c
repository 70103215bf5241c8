/*
 * Counting client connections. stub_status's own numbers would not do: nginx may be built without them,
 * a binary upgrade starts them again, and a killed worker's connections stay in them for good.
 * So each worker lists its own connections, and writes its share of the gauges from that list.
 */

#include "module.h"

/* After a change the gauges are written this soon, and later the longer the list is to walk. */
enum { SAMPLE_MILLIS = 10, CONNECTIONS_PER_MILLI = 20 };

/* It lies in its connection's pool, and leaves the list when that is destroyed. */
struct client {
	ngx_queue_t link;
	const ngx_connection_t *connection;
	bool is_http;
};

static ngx_queue_t clients;
static ngx_uint_t client_count;

static const ngx_listening_t *listeners;   /* NULL unless connections are watched */
static ngx_connection_handler_pt *handlers; /* what each listener had before on_connection */

static void write_metric(enum builtin which, series_update *update, ngx_uint_t value)
{
	struct main_conf *conf = current_conf();
	if (conf && conf->has_builtin)
		ngx_shmetrics_update(&conf->builtin[which], NULL, update, (double)value);
}

/* A busy HTTP/2 or HTTP/3 connection has no request of its own, and counts once however many streams it has. */
static enum builtin state_of(const ngx_connection_t *c)
{
	if (c->reusable)
		return CONNECTIONS_WAITING;
	if (c->type == SOCK_DGRAM)
		return CONNECTIONS_WRITING;
	const ngx_http_log_ctx_t *context = c->log->data;
	const ngx_http_request_t *r = context->request;
	bool is_reading = r ? r->http_state == NGX_HTTP_READING_REQUEST_STATE : c->requests == 0; /* as in a TLS handshake */
	return is_reading ? CONNECTIONS_READING : CONNECTIONS_WRITING;
}

void ngx_shmetrics_sample_connections(void)
{
	const struct main_conf *conf = current_conf();
	if (!listeners || !conf || !conf->registry)
		return;
	ngx_uint_t counts[BUILTIN_COUNT] = {[CONNECTIONS_ACTIVE] = client_count};
	for (ngx_queue_t *link = ngx_queue_head(&clients); link != ngx_queue_sentinel(&clients); link = ngx_queue_next(link)) {
		const struct client *client = ngx_queue_data(link, struct client, link);
		if (client->is_http)
			counts[state_of(client->connection)]++;
	}
	for (enum builtin gauge = CONNECTIONS_ACTIVE; gauge <= CONNECTIONS_WAITING; gauge++)
		write_metric(gauge, shmetrics_gauge_set, counts[gauge]);
	/* The counters are on the page before the first connection too. */
	write_metric(CONNECTIONS_ACCEPTED, shmetrics_counter_add, 0);
	write_metric(CONNECTIONS_HANDLED, shmetrics_counter_add, 0);
}

static void on_sample_timer(ngx_event_t *timer)
{
	(void)timer;
	ngx_shmetrics_sample_connections();
}

void ngx_shmetrics_sample_connections_soon(void)
{
	static ngx_connection_t no_connection = {.fd = -1}; /* the debug log reads a timer's descriptor */
	static ngx_event_t timer = {.data = &no_connection, .handler = on_sample_timer, .cancelable = 1};
	if (timer.timer_set || !listeners)
		return;
	timer.log = ngx_cycle->log;
	ngx_add_timer(&timer, SAMPLE_MILLIS + client_count / CONNECTIONS_PER_MILLI);
}

static void forget_client(void *data)
{
	struct client *client = data;
	ngx_queue_remove(&client->link);
	client_count--;
	ngx_shmetrics_sample_connections_soon();
}

static void add_client(ngx_connection_t *c, bool is_http)
{
	ngx_pool_cleanup_t *cleanup = ngx_pool_cleanup_add(c->pool, sizeof(struct client));
	if (!cleanup)
		return;
	struct client *client = cleanup->data;
	*client = (struct client){.connection = c, .is_http = is_http};
	cleanup->handler = forget_client;
	ngx_queue_insert_tail(&clients, &client->link);
	client_count++;
	ngx_shmetrics_sample_connections_soon();
}

/*
 * nginx calls no module for a connection that it accepts and has no room for. But after each accept it sets
 * ngx_accept_disabled, which it reads only between events. So while on_listener_ready runs, that variable
 * holds NO_ACCEPT unless there is an accept that on_connection has not seen, and its true value waits here.
 */
#define NO_ACCEPT NGX_MAX_INT_T_VALUE
static ngx_int_t true_accept_disabled;
static bool is_accepting;

static void await_accept(void)
{
	true_accept_disabled = ngx_accept_disabled;
	ngx_accept_disabled = NO_ACCEPT;
}

static void on_listener_ready(ngx_event_t *event)
{
	await_accept();
	is_accepting = true;
	ngx_event_accept(event);
	is_accepting = false;
	if (ngx_accept_disabled == NO_ACCEPT)
		ngx_accept_disabled = true_accept_disabled;
	else
		write_metric(CONNECTIONS_ACCEPTED, shmetrics_counter_add, 1);
}

/* nginx passes each stream of an HTTP/3 connection to the listener's handler too. */
static bool is_quic_stream(const ngx_connection_t *c) { return c->listening->type == SOCK_DGRAM && c->type == SOCK_STREAM; }

static void on_connection(ngx_connection_t *c)
{
	ngx_connection_handler_pt handler = handlers[c->listening - listeners];
	if (is_quic_stream(c)) {
		handler(c);
		return;
	}
	if (is_accepting && ngx_accept_disabled != NO_ACCEPT)
		await_accept();
	write_metric(CONNECTIONS_ACCEPTED, shmetrics_counter_add, 1);
	write_metric(CONNECTIONS_HANDLED, shmetrics_counter_add, 1);
	add_client(c, handler == ngx_http_init_connection);
	handler(c);
}

ngx_int_t ngx_shmetrics_watch_connections(ngx_cycle_t *cycle)
{
	ngx_listening_t *all = cycle->listening.elts;
	handlers = ngx_palloc(cycle->pool, cycle->listening.nelts * sizeof *handlers);
	if (!handlers)
		return NGX_ERROR;
	ngx_queue_init(&clients);
	listeners = all;
	for (ngx_uint_t i = 0; i < cycle->listening.nelts; i++) {
		handlers[i] = all[i].handler;
		all[i].handler = on_connection;
		/* With reuseport, the other workers' listeners have no connection here. */
		if (all[i].connection && all[i].connection->read->handler == ngx_event_accept)
			all[i].connection->read->handler = on_listener_ready;
	}
	return NGX_OK;
}
