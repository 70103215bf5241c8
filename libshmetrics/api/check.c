/* Checking metrics without a segment, for a host that tests its configuration. */

#include "api.h"

static error_code check_names(const struct definition *d, const shmetrics_metric_config *other, shmetrics_error *error)
{
	struct definition taken = {0};
	struct settings settings = {0};
	error_code err = read_metric_config(other, &taken, &settings, error);
	if (!err && share_a_name(d, &taken))
		err = fail(error, "it shares a name on the page with the %s %s", type_name(taken.type), quote(taken.name).text);
	free_metric_config(&taken, &settings);
	return err;
}

int shmetrics_check_metric(const shmetrics_metric_config *config, const shmetrics_metric_config *other, shmetrics_error *error)
{
	KEEP_ERRNO;
	shmetrics_metric_config c;
	copy_sized(&c, sizeof c, config, config->struct_size);
	struct definition d = {0};
	struct settings settings = {0};
	error_code err = check_not_reserved(c.definition.name, error);
	if (!err)
		err = read_metric_config(&c, &d, &settings, error);
	if (!err && other) {
		shmetrics_metric_config o;
		copy_sized(&o, sizeof o, other, other->struct_size);
		err = check_names(&d, &o, error);
	}
	free_metric_config(&d, &settings);
	if (!err)
		return SHMETRICS_OK;
	wrap(error, "%s %s", type_name(c.definition.type), quote(c.definition.name).text);
	return SHMETRICS_FAILED;
}
