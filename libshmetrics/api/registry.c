#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "api.h"

#define DEFAULT_ERROR_METRIC "shmetrics_errors_total"

int shmetrics_abi(void) { return SHMETRICS_ABI; }

/* Following the file must survive a change of directory. */
static error_code absolute_path(text given, char path[PATH_BYTES], shmetrics_error *error)
{
	if (given.len == 0)
		return fail(error, "open segment \"\": the path is empty");
	char folder[PATH_BYTES] = "";
	bool relative = given.data[0] != '/';
	/* No shell expands the ~ of --segment=~/x, or of a variable that systemd or Docker sets. */
	if (has_prefix(given, text_of("~/"))) {
		text home = variable("HOME");
		if (!has_prefix(home, text_of("/")) || home.len >= sizeof folder)
			return fail(error, "open segment %s: HOME is not set to a folder", quote(given).text);
		memcpy(folder, home.data, home.len);
		given = text_after(given, 2);
	} else if (relative && !getcwd(folder, sizeof folder)) {
		return fail_errno(error, "open segment %s", quote(given).text);
	}
	if (given.len >= PATH_BYTES || memchr(given.data, 0, given.len) ||
		snprintf(path, PATH_BYTES, "%s%s%.*s", folder, relative ? "/" : "", (int)given.len, given.data) >= PATH_BYTES)
		return fail(error, "open segment %s: the path is too long, or has a NUL", quote(given).text);
	return ERR_NONE;
}

static error_code check_config(const shmetrics_config *c, shmetrics_error *error)
{
	text name = c->options.error_metric;
	if (validate_name(name, error))
		return wrap(error, "the error metric %s", quote(name).text);
	if (has_prefix(name, text_of("shmetrics_")) && !text_equal(name, text_of(DEFAULT_ERROR_METRIC)))
		return fail(error, "the error metric %s: names that start with shmetrics_ are reserved", quote(name).text);
	if (c->clear_on_restart < 0 || c->clear_on_restart > SHMETRICS_CLEAR_ALL)
		return fail(error, "clear_on_restart is %d, which is unknown", c->clear_on_restart);
	int64_t size;
	int64_t ceiling;
	return options_sizes(&(struct options){.size = c->options.size, .max_size = c->max_size}, &size, &ceiling, error);
}

static char *copy_if_given(text t) { return t.len > 0 ? text_copy(t) : NULL; }

static void free_worker(struct worker *w)
{
	seg_close(&w->seg);
	give_up_kept_lines(w);
	free(w->path);
	free(w->error_metric);
	free(w->create.owner);
	free(w->create.group);
	free(w->helper.given);
	free(w->names.chains);
	free(w);
}

/* Takes the options that opening a registry again replaces. */
static void configure(struct worker *w, const shmetrics_config *c)
{
	w->report.log = c->log;
	w->report.context = c->log_context;
	w->report.keep_log = c->keep_log != 0;
	w->report.return_refusals = c->return_refusals != 0;
	free(w->helper.given);
	w->helper.given = copy_if_given(c->helper);
}

static struct worker *new_worker(const char *path, const shmetrics_config *c)
{
	const shmetrics_options *o = &c->options;
	struct worker *w = calloc(1, sizeof *w);
	if (!w)
		return NULL;
	w->path = text_copy(text_of(path));
	w->error_metric = text_copy(o->error_metric);
	w->create = (struct options){o->size, c->max_size, o->mode, copy_if_given(c->owner), copy_if_given(o->group)};
	w->is_separate = c->separate != 0;
	w->sweep_interval = USUAL_INTERVAL;
	w->opened = steady_micros();
	configure(w, c);
	if (w->path && w->error_metric && (w->create.owner || c->owner.len == 0) && (w->create.group || o->group.len == 0))
		return w;
	free_worker(w);
	return NULL;
}

/* Makes w create a file that the group of the present one can write. It returns false if there is none. */
static bool keep_group(struct worker *w)
{
	struct stat info;
	if (stat_path(w->path, &info, 0) != 0)
		return errno != ENOENT;
	char group[16];
	(void)snprintf(group, sizeof group, "%u", info.st_gid);
	free(w->create.group);
	w->create.group = text_copy(text_of(group));
	w->create.mode = (info.st_mode & 0775) | 0660 | (w->create.mode & S_IWOTH); /* that bit would admit a stranger's file */
	return true;
}

static error_code register_error_counter(struct worker *w, const shmetrics_config *c, shmetrics_error *error)
{
	text help = c->error_help.len > 0 ? c->error_help : text_of("Updates and registrations that workers refused.");
	shmetrics_metric_config counter = {.definition = {.type = SHMETRICS_COUNTER, .name = c->options.error_metric, .help = help}};
	struct family *f;
	error_code err = register_metric(w, &counter, &f, error);
	/* A segment with no room even for this must not keep a server from starting. */
	if (err)
		return err == ERR_FULL ? ERR_NONE : wrap(error, "register the error counter %s", w->error_metric);
	w->report.errors = new_series(f, text_of(""));
	if (w->report.errors)
		revive(w->report.errors);
	return ERR_NONE;
}

static error_code start_worker(struct worker *w, const shmetrics_config *c, shmetrics_error *error)
{
	if (c->options.follow && !keep_group(w))
		return ERR_NOT_EXIST;
	struct segment none;
	int on_restart = c->clear_on_restart == 0 ? CLEAR_NOTHING : c->clear_on_restart - SHMETRICS_CLEAR_NOTHING;
	w->identity = identify(c->program, c->run);
	w->key_seed = process->seed;
	if (worker_attach(w, &on_restart, &none))
		return fail(error, "%s", w->failure.text);
	report_size(w);
	if (duties_in_calls)
		sweep_at_start(w);
	return register_error_counter(w, c, error);
}

/* Hosts that reload plugins open again and again, and must not gain a worker each time. */
static struct worker *open_again(const char *path, const shmetrics_config *c, bool reconfigure)
{
	struct worker *w = workers;
	while (w && (w->closed || w->is_separate || strcmp(w->path, path) != 0 || !text_equal(text_of(w->error_metric), c->options.error_metric)))
		w = w->next;
	if (w && reconfigure)
		configure(w, c);
	if (w && c->options.size > w->create.size && w->seg.words) {
		w->create.size = w->create.max_size != 0 ? MIN(c->options.size, w->create.max_size) : c->options.size;
		seg_raise_size(&w->seg, c->options.size);
		report_size(w);
	}
	return w;
}

static error_code open_worker(const char *path, const shmetrics_config *c, struct worker **opened, shmetrics_error *error)
{
	struct worker *w = new_worker(path, c);
	if (!w)
		return fail(error, "%s", error_text(ERR_NO_MEMORY));
	error_code err = start_worker(w, c, error);
	if (err) {
		order_index_free(&w->orders);
		free_worker(w);
		return err;
	}
	w->next = workers;
	workers = w;
	*opened = w;
	return ERR_NONE;
}

static int open_registry(shmetrics_config *c, bool reconfigure, shmetrics_registry *registry, shmetrics_error *error)
{
	KEEP_ERRNO;
	if (c->options.error_metric.len == 0)
		c->options.error_metric = text_of(DEFAULT_ERROR_METRIC);
	char path[PATH_BYTES];
	if (absolute_path(c->options.path, path, error) || check_config(c, error))
		return SHMETRICS_FAILED;
	enter();
	struct worker *w = c->separate ? NULL : open_again(path, c, reconfigure);
	error_code err = w ? ERR_NONE : open_worker(path, c, &w, error);
	leave();
	if (err == ERR_NOT_EXIST) {
		fail(error, "open segment %s: no worker has created it yet", path);
		return SHMETRICS_MISSING;
	}
	if (err)
		return SHMETRICS_FAILED;
	*registry = (shmetrics_registry)w;
	return SHMETRICS_OK;
}

int shmetrics_open(const shmetrics_options *options, shmetrics_registry *registry, shmetrics_error *error)
{
	return open_registry(&(shmetrics_config){.options = *options}, false, registry, error);
}

int shmetrics_open_with(const shmetrics_config *config, shmetrics_registry *registry, shmetrics_error *error)
{
	shmetrics_config c;
	copy_sized(&c, sizeof c, config, config->struct_size);
	if (c.struct_size == 0) {
		fail(error, "the config's struct_size is not set");
		return SHMETRICS_FAILED;
	}
	return read_environment(&c, error) ? SHMETRICS_FAILED : open_registry(&c, true, registry, error);
}

int shmetrics_close(shmetrics_registry registry)
{
	struct worker *w = worker_of(registry);
	enter();
	w->closed = true;
	fail(&w->failure, "the registry is closed");
	forget_detached(w);
	bool cut_off = seg_close(&w->seg);
	if (!cut_off)
		report_stale_handles(w);
	leave();
	return cut_off ? SHMETRICS_OK : SHMETRICS_FAILED;
}

int shmetrics_take_log(shmetrics_registry registry, shmetrics_error *line)
{
	struct reporter *r = &worker_of(registry)->report;
	enter();
	struct log_line *oldest = r->kept;
	if (oldest)
		r->kept = oldest->next;
	leave();
	if (!oldest)
		return 0;
	int level = oldest->level;
	*line = oldest->message;
	free(oldest);
	return level;
}

int shmetrics_keep_up(shmetrics_registry registry, shmetrics_error *error)
{
	struct worker *w = worker_of(registry);
	enter();
	bool attached = keep_up(w);
	if (!attached)
		fail(error, "%s", w->failure.text);
	if (duties_in_calls)
		sweep_if_due(w);
	leave();
	return attached ? SHMETRICS_OK : SHMETRICS_FAILED;
}

int shmetrics_rely_on_timer(int yes)
{
	enter(); /* a child joins first, since its updates will not notice the fork any more */
	__atomic_store_n(&process->has_timer, yes != 0, __ATOMIC_RELEASE);
	leave();
	return SHMETRICS_OK;
}

int shmetrics_get_usage(shmetrics_registry registry, shmetrics_usage *usage)
{
	struct worker *w = worker_of(registry);
	const struct segment *s = &w->seg;
	shmetrics_usage u = {.struct_size = usage->struct_size, .path = w->path};
	enter();
	if (s->words) {
		u.size = seg_size(s);
		u.max_size = s->ceiling;
		u.worker = s->self_id;
		u.slot = s->self_slot;
		seg_usage(s, &u.used, &u.available);
	}
	memcpy(usage, &u, MIN(sizeof u, u.struct_size));
	return leave_with(w, ACCEPTED);
}

int shmetrics_reset_all(shmetrics_registry registry)
{
	struct worker *w = worker_of(registry);
	enter();
	if (w->seg.words)
		reset_all(w);
	return leave_with(w, ACCEPTED);
}

int shmetrics_count_error(shmetrics_registry registry)
{
	enter();
	count_error(worker_of(registry), NULL);
	return leave_with(worker_of(registry), ACCEPTED);
}
