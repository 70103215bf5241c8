#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "base.h"

const char *error_text(error_code err)
{
	switch (err) {
	case ERR_GONE:
		return "record does not exist";
	case ERR_FULL:
		return "segment is full";
	case ERR_CORRUPT:
		return "segment is damaged";
	case ERR_CLOSED:
		return "segment is not open";
	case ERR_NOT_EXIST:
		return "no such file or directory";
	case ERR_PATH_CHANGED:
		return "the file keeps being replaced";
	case ERR_NO_MEMORY:
		return "out of memory";
	default:
		return "unknown error";
	}
}

static __attribute__((format(printf, 3, 0))) void
describe(shmetrics_error *error, const char *cause, const char *format, va_list arguments)
{
	if (!error)
		return;
	shmetrics_error whole; /* the cause may lie in error */
	size_t len = (size_t)vsnprintf(whole.text, sizeof whole.text, format, arguments);
	if (cause && len < sizeof whole.text)
		(void)snprintf(whole.text + len, sizeof whole.text - len, ": %s", cause);
	*error = whole;
}

error_code fail(shmetrics_error *error, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	describe(error, NULL, format, arguments);
	va_end(arguments);
	return ERR_OTHER;
}

error_code fail_errno(shmetrics_error *error, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	describe(error, strerror(errno), format, arguments);
	va_end(arguments);
	return ERR_OTHER;
}

error_code wrap(shmetrics_error *error, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	describe(error, error ? error->text : NULL, format, arguments);
	va_end(arguments);
	return ERR_OTHER;
}
