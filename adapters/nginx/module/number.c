/* Reading the value of a variable as a number. */

#include <math.h>

#include "module.h"

static bool is_space(u_char c) { return c == ' ' || c == '\t'; }

/* nginx puts ", " between attempts, and " : " between upstreams. Without the space, 1,000 or 12:30 is no list. */
static const u_char *end_of_item(const u_char *next, const u_char *end)
{
	while (next < end && !((*next == ',' || *next == ':') && (next + 1 == end || next[1] == ' ')))
		next++;
	return next;
}

static enum reading read_item(const u_char *start, const u_char *end, long double *number)
{
	while (start < end && is_space(*start))
		start++;
	while (start < end && is_space(end[-1]))
		end--;
	size_t len = (size_t)(end - start);
	if (len == 0 || (len == 1 && *start == '-'))
		return NO_NUMBER;
	char digits[64];
	if (len >= sizeof digits)
		return NOT_A_NUMBER;
	*ngx_cpymem(digits, start, len) = 0;
	char *rest;
	*number = strtold(digits, &rest);
	return rest == digits + len ? A_NUMBER : NOT_A_NUMBER;
}

/* The sum is wider than a double, so that 0.100 and 0.200 fall in the bucket 0.3. */
enum reading ngx_shmetrics_read_number(ngx_str_t text, double *number)
{
	enum reading whole = NO_NUMBER;
	long double sum = 0;
	for (size_t at = 0; at < text.len; at++) {
		const u_char *item_end = end_of_item(text.data + at, text.data + text.len);
		long double item = 0;
		enum reading reading = read_item(text.data + at, item_end, &item);
		if (reading == NOT_A_NUMBER)
			return reading;
		if (reading == A_NUMBER)
			whole = reading;
		sum += item;
		at = (size_t)(item_end - text.data);
	}
	*number = (double)sum;
	/* One infinity, which a client's header might hold, would stay in a sum for good. */
	return isfinite(*number) ? whole : NOT_A_NUMBER;
}
